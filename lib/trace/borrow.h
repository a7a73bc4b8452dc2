/* Running a stub on one of the target's threads while the others go on. */
#pragma once

#include "trace/thread.h"

/* Decides whether a held thread suits the caller. */
typedef bool hp_thread_filter(void *context, const hp_thread *thread);

/* Holds a thread that can run a stub, an idle one if there is one. `accept` may be NULL. The caller
 * ends the loan with hp_thread_release. */
hp_error *hp_borrow(hp_process *process, hp_thread_filter *accept, void *context, uint64_t deadline,
                    hp_thread *thread);
/* Brings a held thread to a stop from which it can run a stub, if that is possible now. */
hp_error *hp_prepare_to_borrow(hp_process *process, hp_thread *thread, uint64_t deadline,
                               bool *ready);

/* Divides spare executable bytes into slots for the system-call stub. `free_slot`, which may be
 * NULL, gets 0 if none is free. A slot that a dead tracer left filled is stale: a thread may still
 * be in it. */
hp_error *hp_find_stub_slots(const hp_process *process, const hp_ranges *spare, uint64_t *free_slot,
                             hp_ranges *stale);
/* Fills the range with zeros. */
hp_error *hp_wipe(const hp_process *process, hp_range range);

/* When one of the following succeeds, the thread is held in the state that it had before. After a
 * failure the thread may be in the stub, and finishes it by itself once it is released. */

/* Stops at the first call that fails, whose negative errno is then in `result`; else that is 0. */
hp_error *hp_run_syscalls(hp_process *process, hp_thread *thread, uint64_t slot,
                          const hp_syscall *calls, size_t count, int64_t *result);

typedef struct {
    hp_range code;    /* unused executable memory */
    uint64_t outcome; /* writable memory for an hp_outcome */
} hp_workspace;

hp_error *hp_run_writer(hp_process *process, hp_thread *thread, hp_workspace workspace,
                        const hp_step *steps, size_t count, int64_t *result);
/* The function may sleep: the wait that the thread was in still ends on time. If it kills the
 * process, the error begins "it killed the process with", and names the signal. */
hp_error *hp_run_call(hp_process *process, hp_thread *thread, hp_workspace workspace,
                      const hp_call *call, uint64_t deadline, int64_t *result);
