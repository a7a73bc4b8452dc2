/* A seccomp filter can kill a process for a call that we make it do, so its filters are
 * evaluated before each such call. */
#pragma once

#include "trace/thread.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

/* Refuses a process whose filter we could not read: even a stop can make it call restart_syscall.
 */
hp_error *hp_seccomp_check_readable(const hp_process *process);
/* Refuses if any of the held thread's filters forbids one of the calls. */
hp_error *hp_seccomp_allows(const hp_process *process, hp_thread *thread, const hp_syscall *calls,
                            size_t count);
/* Runs a filter. A program that the kernel would have rejected gives SECCOMP_RET_KILL_PROCESS. */
uint32_t hp_seccomp_evaluate(const struct sock_filter *program, size_t length,
                             const struct seccomp_data *call);
