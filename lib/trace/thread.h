/* Stopping and releasing one thread.
 *
 * Only SEIZE and INTERRUPT are used, and stops are peeked at, never consumed: if we die, the kernel
 * lets every thread go on and delivers the signal that it had stopped for. */
#pragma once

#include "arch/thread.h"
#include "process/tasks.h"

typedef enum {
    HP_THREAD_FREE,
    HP_THREAD_RESUMED, /* traced, and running */
    HP_THREAD_STOPPING,
    HP_THREAD_HELD,
    HP_THREAD_GONE,
} hp_thread_phase;

typedef struct {
    pid_t id;
    hp_thread_phase phase;
    bool was_running;    /* before we came */
    bool is_job_stopped; /* by SIGSTOP or the like */
    bool is_at_syscall;  /* held at a system call's entry or exit */
    bool has_no_filter;  /* seen during this stop */
    int signal;          /* on its way to the thread */
    hp_registers registers;
} hp_thread;

/* Asks for a stop, attaching first if need be. */
hp_error *hp_thread_interrupt(hp_process *process, hp_thread *thread);
/* The thread is still HP_THREAD_STOPPING afterwards if the deadline passed. */
hp_error *hp_thread_await(hp_process *process, hp_thread *thread, uint64_t deadline);
hp_error *hp_thread_resume(hp_thread *thread);
hp_error *hp_thread_run_to_syscall(hp_thread *thread);
/* Only a stopped thread can be detached, so this may wait until the deadline for a stop. */
void hp_thread_detach(hp_process *process, hp_thread *thread, uint64_t deadline);
/* Detaches the only thread that we trace, and ends the lease of trace/hold.h. */
void hp_thread_release(hp_process *process, hp_thread *thread, uint64_t deadline);
/* The thread's stop or death, if it has come to either; a dead one is collected. False if we are
 * neither its tracer nor its parent. */
bool hp_thread_peek(const hp_process *process, pid_t id, siginfo_t *info);

hp_error *hp_thread_set_registers(hp_thread *thread, const hp_registers *registers);
hp_error *hp_thread_get_signal_mask(const hp_thread *thread, uint64_t *mask);
hp_error *hp_thread_set_signal_mask(const hp_thread *thread, uint64_t mask);
/* Moving a thread out of a restartable sequence would skip its abort handler. */
bool hp_thread_in_restartable_sequence(const hp_process *process, const hp_thread *thread);
/* Why a thread might not have stopped. */
hp_error *hp_thread_would_not_stop(const hp_process *process, const hp_thread *thread);
