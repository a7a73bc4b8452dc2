/* Keeping a stop from disturbing the system call that a thread waits in. */
#pragma once

#include "trace/thread.h"

/* Call it at each stop, with the thread held. It repairs what the stop did to the thread's call. */
hp_error *hp_hide_stop(hp_process *process, hp_thread *thread);
/* Call it when a restarted call has ended. A signal that the program ignores still interrupts a
 * traced thread; this has the call made again, unless a handler runs. */
hp_error *hp_hide_ignored_signal(const hp_process *process, hp_thread *thread);

/* The number of the call that a held thread is in, even if the kernel has turned it into
 * restart_syscall. -1 if that cannot be told. */
long hp_original_syscall(const hp_process *process, const hp_thread *thread);

/* The call that an earlier stop of this request found the thread in, at the same place and with the
 * same arguments; or -1. */
long hp_remembered_syscall(const hp_process *process, const hp_thread *thread);
bool hp_is_stop_signal(int signal);
