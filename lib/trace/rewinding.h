/* Makes a stopped thread's system call known, and its restart exact, where the kernel rewinds and
 * forgets the call before each stop. Elsewhere these do nothing. For the files of trace/ alone. */
#pragma once

#include "trace/thread.h"

#if HP_KERNEL_REWINDS

#include "arch/rewinding.h"

/* Call it between the attach and the request to stop. */
void hp_note_sleep(const hp_process *process, hp_thread *thread);
/* Completes the registers that were just read. `before` is from the previous stop. */
hp_error *hp_recover_syscall(const hp_process *process, hp_thread *thread,
                             const hp_registers *before);
/* Call it before these registers are written. */
hp_error *hp_tell_kernel_of_syscall(const hp_thread *thread, const hp_registers *registers);

/* Takes a held thread through its interrupted call once more, which ends at once. The kernel then
 * knows how to restart it, and we do too. The thread is HP_THREAD_STOPPING until that is done. */
hp_error *hp_reenter_syscall(const hp_process *process, hp_thread *thread, hp_reentry_aim aim);
/* Serves a stop on that way. */
hp_error *hp_continue_reentry(const hp_process *process, hp_thread *thread);

#else

static inline void hp_note_sleep(const hp_process *process, hp_thread *thread) {
    (void)process, (void)thread;
}

static inline hp_error *hp_recover_syscall(const hp_process *process, hp_thread *thread,
                                           const hp_registers *before) {
    (void)process, (void)thread, (void)before;
    return NULL;
}

static inline hp_error *hp_tell_kernel_of_syscall(const hp_thread *thread,
                                                  const hp_registers *registers) {
    (void)thread, (void)registers;
    return NULL;
}

#endif
