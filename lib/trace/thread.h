/* Stopping and releasing one thread.
 *
 * Only SEIZE and INTERRUPT are used, and stops are peeked at, never consumed: if we die, the kernel
 * lets every thread go on and delivers the signal that it had stopped for. */
#pragma once

#include "arch/thread.h"
#include "process/process.h"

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

typedef HP_VECTOR(pid_t) hp_thread_ids;

hp_error *hp_list_threads(const hp_process *process, hp_arena *arena, hp_thread_ids *ids);
/* The threads that can run, without listing them. */
size_t hp_count_threads(const hp_process *process);
/* The scheduler's letter for it (R, S, D, T, Z), or 0 if it is gone. */
char hp_thread_run_state(const hp_process *process, pid_t id);
/* The processor that it runs on or waits for, or -1 if it does not want one. */
int hp_thread_processor(const hp_process *process, pid_t id);
/* The call that it sleeps in, or -1. */
long hp_thread_sleeping_call(const hp_process *process, pid_t id);
/* Its stack pointer, or 0 while it runs. */
uint64_t hp_thread_sleeping_sp(const hp_process *process, pid_t id);
/* Grows whenever the thread has slept anew. */
uint64_t hp_thread_sleeps(const hp_process *process, pid_t id);
const char *hp_thread_name(const hp_process *process, pid_t id);

/* Asks for a stop, attaching first if need be. */
hp_error *hp_thread_interrupt(hp_process *process, hp_thread *thread);
/* The thread is still HP_THREAD_STOPPING afterwards if the deadline passed. */
hp_error *hp_thread_await(hp_process *process, hp_thread *thread, uint64_t deadline);
hp_error *hp_thread_resume(hp_thread *thread);
hp_error *hp_thread_run_to_syscall(hp_thread *thread);
/* Only a held thread can be released; for one that is not, this waits until the deadline. */
void hp_thread_release(hp_process *process, hp_thread *thread, uint64_t deadline);
/* After an exec or exit, the process's ID may still be traced: a thread that calls exec takes it
 * over, and a dead main thread is kept from its parent. */
void hp_release_ended_program(hp_process *process);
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
