#include "trace/stub.h"

#include "base/clock.h"
#include "trace/hold.h"
#include "trace/rewinding.h"
#include "trace/seccomp.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

hp_error *hp_stub_begin(hp_process *process, hp_thread *thread, hp_arena *arena, uint64_t address,
                        hp_stub_run *run) {
    const hp_syscall restore_mask = {SYS_rt_sigprocmask, {SIG_SETMASK, 0, 0, sizeof(uint64_t)}};
    *run = (hp_stub_run){process, thread, .saved.registers = thread->registers,
                         .code = {.arena = arena, .address = address}};
    HP_ASSERT(thread->phase == HP_THREAD_HELD && !thread->signal);
    HP_TRY(hp_seccomp_allows(process, thread, &restore_mask, 1));
    return hp_thread_get_signal_mask(thread, &run->saved.signal_mask);
}

/* The registers are set before the mask, and restored after it. So the mask is changed only while
 * the thread is on its way to the stub's code that restores it. */
static hp_error *enter(hp_stub_run *run) {
    uint64_t mask = UINT64_MAX;
    /* If syscall user dispatch may be on, the stub's first call finds out. A blocked SIGSYS would
     * be fatal then, but an unblocked one comes to us first. */
    if (hp_thread_dispatch(run->thread) != HP_DISPATCH_OFF)
        mask &= ~(UINT64_C(1) << (SIGSYS - 1));
    HP_TRY(hp_arena_check(run->code.arena));
    HP_TRY(hp_write_verified(run->process, run->code.address, run->code.bytes, run->code.size));
    HP_TRY(hp_thread_set_registers(run->thread, &run->stub.start));
    return hp_thread_set_signal_mask(run->thread, mask);
}

static hp_error *restore_to(hp_stub_run *run, const hp_registers *registers) {
    HP_TRY(hp_thread_set_signal_mask(run->thread, run->saved.signal_mask));
    HP_TRY(hp_thread_set_registers(run->thread, registers));
    return hp_wipe(run->process, hp_span(run->code.address, run->code.size));
}

/* For a thread that cannot make a system call. */
static hp_error *restore_at_once(hp_stub_run *run) {
    hp_registers registers = run->saved.registers;
#if HP_KERNEL_REWINDS
    if (hp_is_interrupted(&registers))
        hp_rewind_syscall(&registers);
#endif
    return restore_to(run, &registers);
}

static bool is_in_stub(const hp_stub_run *run) {
    return hp_contains(run->stub.owned, hp_pc(&run->thread->registers));
}

/* Notes the signal that a held thread has stopped for. If the stub's own system call raised it, by
 * being dispatched, the signal is dropped and the thread restored. */
static hp_error *check_signal(hp_stub_run *run) {
    const int sys_user_dispatch = 2;
    hp_thread *thread = run->thread;
    if (!thread->signal)
        return NULL;
    HP_TRY(hp_thread_get_signal_info(thread, &run->last_signal));
    if (thread->signal != SIGSYS || run->last_signal.si_code != sys_user_dispatch ||
        !is_in_stub(run))
        return NULL;
    thread->signal = 0;
    HP_TRY(restore_at_once(run));
    return hp_refuse("thread %d cannot be borrowed: " HP_DISPATCH_OBSTACLE, thread->id);
}

static hp_error *await_held(const hp_stub_run *run) {
    hp_thread *thread = run->thread;
    HP_TRY(hp_thread_await(run->process, thread, hp_now() + run->process->timeout));
    if (thread->phase == HP_THREAD_HELD)
        return NULL;
    HP_TRY(hp_process_check(run->process));
    if (thread->phase != HP_THREAD_GONE)
        return hp_thread_would_not_stop(run->process, thread);
    errno = ESRCH;
    return hp_fail_errno("thread %d has ended", thread->id);
}

/* In a frozen cgroup a thread stops for us, but does not run. If it has not begun its stub, it is
 * restored, so that nothing happens when it thaws. */
static hp_error *give_up(hp_stub_run *run, hp_error *error) {
    hp_thread *thread = run->thread;
    if (thread->phase == HP_THREAD_STOPPING)
        thread->phase = HP_THREAD_RESUMED; /* no stop has been asked for */
    if (error->code != HOTPATCH_BUSY || !hp_succeeded(hp_thread_interrupt(run->process, thread)) ||
        !hp_succeeded(hp_thread_await(run->process, thread, hp_now() + 100 * HP_MS)) ||
        thread->phase != HP_THREAD_HELD || hp_pc(&thread->registers) != hp_pc(&run->stub.start))
        return error;
    hotpatch_error_free(error);
    HP_TRY(restore_at_once(run));
    return hp_thread_does_not_run(thread);
}

/* Runs the thread through the entry and the exit of the system call that it is about to make. */
static hp_error *run_one_syscall(hp_stub_run *run) {
    hp_thread *thread = run->thread;
    uint64_t start = hp_pc(&thread->registers);
    for (int stops = 0; stops < 2;) {
        HP_TRY(hp_thread_run_to_syscall(thread));
        HP_TRY(await_held(run));
        HP_TRY(check_signal(run));
        /* Other stops are those of a SIGSYS handler, which returns to the stub's start. */
        stops += thread->is_at_syscall && is_in_stub(run) && hp_pc(&thread->registers) != start;
    }
    return NULL;
}

/* Restores the thread through ptrace. Unlike after a stub, the kernel then restarts the thread's
 * own call, so a signal that came meanwhile interrupts that call as it should. */
static hp_error *restore(hp_stub_run *run) {
#if HP_KERNEL_REWINDS
    /* This kernel does so only at a call's exit, and with its own copy of that call's first
     * argument. So the thread makes a call that does nothing, with the same argument. */
    hp_registers own = run->saved.registers;
    hp_registers last = hp_registers_in_stub(&own, run->stub.spare_call);
    const hp_syscall nothing = {SYS_rt_sigprocmask,
                                {hp_current_syscall(&own).arguments[0], 0, 0, sizeof(uint64_t)}};
    if (hp_is_interrupted(&own) && !hp_is_guessed_restart(&own) &&
        hp_succeeded(hp_seccomp_allows(run->process, run->thread, &nothing, 1))) {
        hp_load_syscall(&last, &nothing);
        HP_TRY(hp_thread_set_registers(run->thread, &last));
        HP_TRY(run_one_syscall(run));
        hp_finish_syscall(&own, hp_syscall_result(&own));
        return restore_to(run, &own);
    }
#endif
    return restore_at_once(run);
}

hp_error *hp_run_syscalls(hp_process *process, hp_thread *thread, uint64_t slot,
                          const hp_syscall *calls, size_t count, int64_t *result) {
    HP_SCRATCH(scratch);
    hp_stub_run run;
    HP_TRY(hp_seccomp_allows(process, thread, calls, count));
    HP_TRY(hp_stub_begin(process, thread, &scratch, slot, &run));
    run.stub = hp_emit_syscall_stub(&run.code, &run.saved);
    *result = 0;
    for (size_t i = 0; i < count && *result == 0; i++) {
        hp_load_syscall(&run.stub.start, &calls[i]);
        HP_TRY(i ? hp_thread_set_registers(thread, &run.stub.start) : enter(&run));
        hp_error *error = run_one_syscall(&run);
        if (error)
            return give_up(&run, error);
        if (hp_syscall_result(&thread->registers) < 0)
            *result = hp_syscall_result(&thread->registers);
    }
    /* The thread is at a syscall-exit stop. Detaching takes it from there through the kernel's
     * signal path, which restarts its own call; merely resuming it would not. */
    return restore(&run);
}

/* Lets a held thread go on in a long stub. We then expect a stop, without having asked for one. */
static hp_error *go_on(const hp_stub_run *run) {
    HP_TRY(run->at_syscall ? hp_thread_run_to_syscall(run->thread) : hp_thread_resume(run->thread));
    run->thread->phase = HP_THREAD_STOPPING;
    return NULL;
}

/* SIGSTOP and faults cannot be blocked, and hold the thread until we pass them on. */
static hp_error *serve_stop(hp_stub_run *run) {
    HP_TRY(check_signal(run));
    if (run->thread->is_at_syscall && run->at_syscall)
        HP_TRY(run->at_syscall(run));
    return go_on(run);
}

static hp_error *await_outcome(hp_stub_run *run, hp_outcome *outcome) {
    hp_thread *thread = run->thread;
    HP_TRY(go_on(run));
    for (uint64_t nap = 10 * HP_US; hp_now() < run->deadline; nap = hp_min(nap * 2, HP_MS)) {
        hp_hold_renew(0);
        /* A stub ends with a system call, so only one that runs freely has to be polled. */
        if (!run->at_syscall)
            hp_sleep(nap);
        HP_TRY(hp_thread_await(run->process, thread, run->at_syscall ? run->deadline : 0));
        if (thread->phase == HP_THREAD_GONE)
            return await_held(run);
        HP_TRY(hp_read(run->process, run->workspace.outcome, &outcome->done, sizeof outcome->done));
        if (outcome->done)
            return hp_read(run->process, run->workspace.outcome, outcome, sizeof *outcome);
        if (thread->phase == HP_THREAD_HELD)
            HP_TRY(serve_stop(run));
    }
    return hp_fail(HOTPATCH_BUSY, "thread %d has not finished in time, and goes on by itself",
                   thread->id);
}

/* Stops the thread in the sleep that ends its stub. A syscall-entry stop will not do: the kernel
 * would go on to make whatever call the restored registers name. */
static hp_error *catch_thread(hp_stub_run *run) {
    hp_thread *thread = run->thread;
    if (thread->phase == HP_THREAD_HELD)
        HP_TRY(hp_thread_resume(thread));
    thread->phase = HP_THREAD_RESUMED;
    HP_TRY(hp_thread_interrupt(run->process, thread));
    HP_TRY(await_held(run));
    /* If the thread has left the stub already, the stub is stale and must not be reused yet. */
    if (is_in_stub(run))
        return NULL;
    return hp_fail(HOTPATCH_BUSY, "the machine is too busy: thread %d finished before we were back",
                   thread->id);
}

hp_error *hp_stub_run_long(hp_stub_run *run, int64_t *result) {
    const hp_syscall wait = {SYS_rt_sigtimedwait, {0, 0, 0, sizeof(uint64_t)}};
    hp_outcome outcome = {0};
    if (run->code.size > hp_size(run->workspace.code))
        return hp_refuse("the change is too large to be written from inside the process");
    HP_TRY(hp_seccomp_allows(run->process, run->thread, &wait, 1));
    HP_TRY(hp_write_verified(run->process, run->workspace.outcome, &outcome, sizeof outcome));
    HP_TRY(enter(run));
    hp_error *error = await_outcome(run, &outcome);
    if (error)
        return give_up(run, error);
    *result = outcome.result;
    HP_TRY(catch_thread(run));
    return restore(run);
}

hp_error *hp_run_writer(hp_process *process, hp_thread *thread, hp_workspace workspace,
                        const hp_step *steps, size_t count, int64_t *result) {
    HP_SCRATCH(scratch);
    HP_VECTOR(hp_syscall) calls = {0};
    for (const hp_step *step = steps; step < steps + count; step++)
        if (step->kind != HP_STEP_STORE &&
            (!calls.count ||
             memcmp(&calls.items[calls.count - 1], &step->call, sizeof step->call) != 0))
            HP_PUSH(&scratch, &calls, step->call);
    HP_TRY(hp_seccomp_allows(process, thread, calls.items, calls.count));
    hp_stub_run run;
    HP_TRY(hp_stub_begin(process, thread, &scratch, workspace.code.start, &run));
    run.stub = hp_emit_writer_stub(&run.code, &run.saved, steps, count, workspace.outcome);
    run.workspace = workspace;
    run.deadline = hp_now() + process->timeout;
    return hp_stub_run_long(&run, result);
}
