/* Calls a function of the target's on a borrowed thread.
 *
 * A thread that we stop in a timed wait (nanosleep, poll, futex) goes on through restart_syscall,
 * from a per-thread record in the kernel, the restart block. That block alone knows when the wait
 * ends, and any nanosleep by the function would erase it. So on such a thread we trace the
 * function's system calls, and serve its sleeps by holding the thread for that long. */
#include "trace/stub.h"

#include "base/clock.h"
#include "base/debug.h"
#include "trace/hold.h"
#include "trace/seccomp.h"
#include "trace/waits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    hp_stub_run run; /* first, so that at_syscall can find the rest */
    /* The saved state, changed to make the thread's own call anew. Its timeout then starts over. */
    hp_thread_state without_restart_block;
    bool is_in_syscall;
} function_call;

static bool shares_our_clocks(const hp_process *process) {
    struct stat own;
    struct stat other;
    return stat("/proc/self/ns/time", &own) != 0 ||
           (fstatat(process->directory, "ns/time", &other, 0) == 0 && own.st_ino == other.st_ino);
}

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * HP_SECOND + (uint64_t)time.tv_nsec;
}

/* For how long a call of nanosleep or clock_nanosleep would sleep. False if we cannot tell. */
static bool sleep_duration(const hp_process *process, const hp_syscall *call, uint64_t *duration) {
    bool names_clock = call->number == SYS_clock_nanosleep;
    clockid_t clock = names_clock ? (clockid_t)call->arguments[0] : CLOCK_MONOTONIC;
    bool is_calendar = clock == CLOCK_REALTIME || clock == CLOCK_TAI;
    struct timespec time;
    if ((!is_calendar && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME) ||
        hp_read_some(process, call->arguments[names_clock ? 2 : 0], &time, sizeof time) !=
            sizeof time ||
        (uint64_t)time.tv_sec >= INT64_MAX / HP_SECOND || (uint64_t)time.tv_nsec >= HP_SECOND)
        return false;
    *duration = nanoseconds(time);
    if (!names_clock || !(call->arguments[1] & TIMER_ABSTIME))
        return true;
    if ((!is_calendar && !shares_our_clocks(process)) || clock_gettime(clock, &time) != 0)
        return false;
    *duration -= hp_min(*duration, nanoseconds(time));
    return true;
}

/* Holds the thread until `end`, then has it call sched_yield instead, which also returns 0. Only
 * the call's number changes, so our death at any point leaves the function's registers right. */
static hp_error *serve_sleep(const hp_stub_run *run, uint64_t end) {
    for (uint64_t now = 0; (now = hp_now()) < end;) {
        hp_hold_renew(0);
        hp_sleep(hp_min(end - now, 10 * HP_MS));
        HP_TRY(hp_process_check(run->process));
    }
    hp_registers registers = run->thread->registers;
    hp_replace_syscall(&registers, SYS_sched_yield);
    return hp_thread_set_registers(run->thread, &registers);
}

static void give_up_restart_block(function_call *self) {
    hp_debug("thread %d has lost the kernel's record of its own wait, whose timeout starts over",
             self->run.thread->id);
    self->run.saved = self->without_restart_block;
}

static hp_error *protect_restart_block(hp_stub_run *run) {
    function_call *self = (function_call *)run;
    hp_syscall call = hp_current_syscall(&run->thread->registers);
    self->is_in_syscall = !self->is_in_syscall;
    /* Apart from a sleep, two calls overwrite the restart block: a return from a signal handler,
     * and a timed wait that something interrupts. */
    if (self->is_in_syscall ? call.number == SYS_rt_sigreturn
                            : hp_fate_of_syscall(&run->thread->registers) == HP_SYSCALL_RESUMES)
        give_up_restart_block(self);
    if (!self->is_in_syscall || hp_wait_kind_of(call.number) != HP_WAITS_FOR_TIME)
        return NULL;
    uint64_t duration = 0;
    bool is_known = sleep_duration(run->process, &call, &duration);
    call.number = SYS_sched_yield;
    if (is_known && hp_now() + duration < run->deadline &&
        hp_succeeded(hp_seccomp_allows(run->process, run->thread, &call, 1)))
        return serve_sleep(run, hp_now() + duration);
    give_up_restart_block(self);
    return NULL;
}

static const char *signal_name(hp_arena *arena, int signal) {
#define NAME(name) [name] = #name
    static const char *const names[] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),    NAME(SIGTRAP),  NAME(SIGABRT),
        NAME(SIGBUS),  NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1),   NAME(SIGSEGV),  NAME(SIGUSR2),
        NAME(SIGPIPE), NAME(SIGALRM), NAME(SIGTERM), NAME(SIGXCPU),   NAME(SIGXFSZ),  NAME(SIGPROF),
        NAME(SIGIO),   NAME(SIGPWR),  NAME(SIGSYS),  NAME(SIGVTALRM), NAME(SIGSTKFLT)};
#undef NAME
    return (size_t)signal < HP_COUNT(names) && names[signal]
               ? names[signal]
               : hp_format(arena, "signal %d", signal);
}

/* The thread's registers are still those of its last stop, at which it got the signal. */
static const char *describe_fault(const hp_stub_run *run, uint64_t stack_top) {
    const siginfo_t *signal = &run->last_signal;
    uint64_t address = (uintptr_t)signal->si_addr;
    if (signal->si_code <= 0 || (signal->si_signo != SIGSEGV && signal->si_signo != SIGBUS))
        return strsignal(signal->si_signo);
    if (address < stack_top && address >= hp_below_stack(&run->thread->registers, HP_MIN_PAGE))
        return "it overflowed its stack";
    return hp_format(run->code.arena, "a bad access to %#" PRIx64, address);
}

static bool is_dumping_core(const hp_process *process) {
    char *status = NULL;
    return hp_succeeded(
               hp_read_text(process->arena, process->directory, "status", &status, NULL)) &&
           *hp_status_field(status, "CoreDumping") == '1';
}

/* Says how the process ended during the call. NULL if it did not, or if the kernel does not tell.
 */
static hp_error *explain_death(hp_stub_run *run, uint64_t stack_top) {
    hp_process *process = run->process;
    hp_thread *thread = run->thread;
    int delivered = run->last_signal.si_signo;
    if (thread->phase != HP_THREAD_GONE && !hp_succeeded(hp_process_check(process))) {
        thread->phase = HP_THREAD_STOPPING;
        hp_ignore(hp_thread_await(process, thread, hp_now() + HP_SECOND));
    }
    int fatal = WIFSIGNALED(thread->exit_status) ? WTERMSIG(thread->exit_status) : 0;
    if (delivered && (fatal == delivered || is_dumping_core(process)))
        return hp_fail(HOTPATCH_FAILED, "it killed the process with %s (%s)",
                       signal_name(run->code.arena, delivered), describe_fault(run, stack_top));
    if (fatal)
        return hp_fail(HOTPATCH_FAILED, "the process has exited: %s killed it during the call",
                       signal_name(run->code.arena, fatal));
    /* A thread can also exit alone, or be ended by another thread's exec. */
    hp_hold_renew(0);
    if (thread->phase == HP_THREAD_GONE &&
        poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 500) > 0)
        return hp_fail(HOTPATCH_FAILED, "the process has exited during the call, with status %d",
                       WEXITSTATUS(thread->exit_status));
    return NULL;
}

hp_error *hp_run_call(hp_process *process, hp_thread *thread, hp_workspace workspace,
                      const hp_call *call, uint64_t deadline, int64_t *result) {
    HP_SCRATCH(scratch);
    function_call self = {0};
    hp_stub_run *run = &self.run;
    HP_TRY(hp_stub_begin(process, thread, &scratch, workspace.code.start, run));
    run->workspace = workspace;
    run->deadline = deadline;
    self.without_restart_block = run->saved;
    if (hp_fate_of_syscall(&thread->registers) == HP_SYSCALL_RESUMES) {
        long original = hp_original_syscall(process, thread);
        if (original >= 0)
            hp_restart_syscall(&self.without_restart_block.registers, original);
        run->at_syscall = protect_restart_block;
    }
    /* The stub restores the thread only if we die. The restart block may be overwritten by then.
     */
    run->stub = hp_emit_call_stub(&run->code, &self.without_restart_block, call, workspace.outcome);
    hp_error *error = hp_stub_run_long(run, result);
    hp_debug("the function at %#" PRIx64 " %s on thread %d", call->function,
             error ? "did not return" : "returned", thread->id);
    return error ? hp_first_error(explain_death(run, call->stack_top), error) : NULL;
}
