#include "trace/borrow.h"

#include "base/clock.h"
#include "trace/hold.h"
#include "trace/seccomp.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    CANDIDATES = 64
};

hp_error *hp_prepare_to_borrow(hp_process *process, hp_thread *thread, uint64_t deadline,
                               bool *ready) {
    /* A signal that is on its way is delivered first; the stop then comes before its handler. */
    for (int round = 0; round < 8 && thread->phase == HP_THREAD_HELD && thread->signal; round++) {
        HP_TRY(hp_thread_resume(thread));
        HP_TRY(hp_thread_interrupt(process, thread));
        HP_TRY(hp_thread_await(process, thread, deadline));
    }
    *ready = thread->phase == HP_THREAD_HELD && !thread->signal &&
             !hp_thread_in_restartable_sequence(process, thread);
    return hp_process_check(process);
}

/* Threads that wait for a lock or for time are the least likely to be missed. */
static int idleness(const hp_process *process, pid_t id) {
    hp_task task = hp_read_task(process, id);
    char state = task.state;
    if (task.is_kernel_worker)
        return -2;
    if (state != 'S')
        return state == 'R' || state == 'T' ? 1 : 0;
    long call = hp_thread_sleeping_call(process, id);
    bool dozing = hp_wait_kind_of(call) >= HP_WAITS_FOR_TIME;
    return dozing ? 3 : 2;
}

static hp_error *try_thread(hp_process *process, hp_thread_filter *accept, void *context,
                            uint64_t deadline, hp_thread *thread) {
    bool ready = false;
    /* The same check follows the stop. It is several times quicker when it is not the first. */
    if (thread->was_running)
        hp_ignore(hp_seccomp_allows(process, thread, NULL, 0));
    hp_hold_renew(0);
    hp_error *error = hp_thread_interrupt(process, thread);
    if (!error)
        error = hp_thread_await(process, thread, deadline);
    if (!error && thread->phase == HP_THREAD_STOPPING)
        error = hp_thread_would_not_stop(process, thread);
    if (!error)
        error = hp_prepare_to_borrow(process, thread, deadline, &ready);
    if (error || !ready || (accept && !accept(context, thread)))
        hp_thread_release(process, thread, deadline);
    return error;
}

static hp_error *try_candidates(hp_process *process, hp_thread_filter *accept, void *context,
                                uint64_t deadline, size_t round, hp_thread *thread) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    HP_TRY(hp_list_threads(process, &scratch, &ids));
    size_t count = hp_min(ids.count, CANDIDATES);
    pid_t candidates[CANDIDATES];
    int scores[CANDIDATES];
    for (size_t i = 0; i < count; i++) {
        candidates[i] = ids.items[ids.count - 1 - (round * CANDIDATES + i) % ids.count];
        scores[i] = -1;
    }
    bool tried = false;
    for (int wanted = 3; wanted > 0 || (wanted == 0 && !tried); wanted--) {
        for (size_t i = 0; i < count; i++) {
            if (scores[i] == -1)
                scores[i] = idleness(process, candidates[i]);
            if (scores[i] != wanted)
                continue;
            tried = true;
            *thread = (hp_thread){.id = candidates[i], .was_running = wanted == 1};
            HP_TRY(try_thread(process, accept, context, deadline, thread));
            if (thread->phase == HP_THREAD_HELD)
                return NULL;
        }
    }
    return NULL;
}

hp_error *hp_borrow(hp_process *process, hp_thread_filter *accept, void *context, uint64_t deadline,
                    hp_thread *thread) {
    *thread = (hp_thread){0};
    HP_TRY(hp_seccomp_check_readable(process));
    for (size_t round = 0;; round++) {
        HP_TRY(hp_process_check(process));
        HP_TRY(try_candidates(process, accept, context, hp_max(deadline, hp_now() + 200 * HP_MS),
                              round, thread));
        if (thread->phase == HP_THREAD_HELD)
            return NULL;
        if (hp_now() >= deadline)
            return hp_fail(HOTPATCH_BUSY, "no thread came to a place where it could be borrowed");
        hp_sleep(hp_min(round + 1, 50) * 100 * HP_US);
    }
}

hp_error *hp_find_stub_slots(const hp_process *process, const hp_ranges *spare, uint64_t *free_slot,
                             hp_ranges *stale) {
    static const uint8_t zeros[HP_PAGE];
    size_t size = hp_syscall_stub_size();
    *free_slot = 0;
    HP_EACH (range, spare) {
        uint8_t bytes[HP_PAGE];
        uint64_t start = hp_align_up(range->start, 8);
        size_t count = hp_read_some(process, start, bytes,
                                    hp_min(sizeof bytes, hp_size((hp_range){start, range->end})));
        for (size_t at = 0; at + size <= count; at += size) {
            if (hp_load(bytes + at, 8) == HP_STUB_MARK)
                HP_PUSH(process->arena, stale, hp_span(start + at, size));
            else if (!*free_slot && memcmp(bytes + at, zeros, size) == 0)
                *free_slot = start + at;
        }
    }
    return NULL;
}

hp_error *hp_wipe(const hp_process *process, hp_range range) {
    static const uint8_t zeros[HP_PAGE];
    /* Backwards, so that the mark goes last. */
    while (hp_size(range)) {
        uint64_t start = hp_max(range.start, hp_align_down(range.end - 1, HP_PAGE));
        HP_TRY(hp_write_verified(process, start, zeros, range.end - start));
        range.end = start;
    }
    return NULL;
}

static hp_error *save(const hp_process *process, hp_thread *thread, hp_thread_state *state) {
    const hp_syscall restore_mask = {SYS_rt_sigprocmask, {SIG_SETMASK, 0, 0, sizeof(uint64_t)}};
    HP_TRY(hp_seccomp_allows(process, thread, &restore_mask, 1));
    state->registers = thread->registers;
    return hp_thread_get_signal_mask(thread, &state->signal_mask);
}

/* Registers first and the mask second, and the reverse on the way back: the mask is then never
 * changed unless the thread is on its way to the code that restores it. */
static hp_error *enter(hp_process *process, hp_thread *thread, const hp_buffer *code,
                       const hp_registers *start) {
    HP_TRY(hp_arena_check(code->arena));
    HP_TRY(hp_write_verified(process, code->address, code->bytes, code->size));
    HP_TRY(hp_thread_set_registers(thread, start));
    return hp_thread_set_signal_mask(thread, UINT64_MAX);
}

/* Unlike the restart that is baked into the stub, this lets a signal interrupt the thread's call.
 */
static hp_error *take_back(hp_process *process, hp_thread *thread, const hp_thread_state *state,
                           const hp_buffer *code) {
    HP_TRY(hp_thread_set_signal_mask(thread, state->signal_mask));
    HP_TRY(hp_thread_set_registers(thread, &state->registers));
    return hp_wipe(process, hp_span(code->address, code->size));
}

static hp_error *await_held(hp_process *process, hp_thread *thread) {
    HP_TRY(hp_thread_await(process, thread, hp_now() + process->timeout));
    if (thread->phase == HP_THREAD_HELD)
        return NULL;
    HP_TRY(hp_process_check(process));
    if (thread->phase != HP_THREAD_GONE)
        return hp_thread_would_not_stop(process, thread);
    errno = ESRCH;
    return hp_fail_errno("thread %d has ended", thread->id);
}

/* In a frozen cgroup a thread stops for us, but does not run. One that has not begun its stub is
 * put back, so that nothing happens when it thaws. */
static hp_error *give_up(hp_process *process, hp_thread *thread, const hp_thread_state *state,
                         const hp_buffer *code, const hp_stub *stub, hp_error *error) {
    if (error->code != HOTPATCH_BUSY)
        return error;
    thread->phase = HP_THREAD_RESUMED;
    if (!hp_succeeded(hp_thread_interrupt(process, thread)) ||
        !hp_succeeded(hp_thread_await(process, thread, hp_now() + 100 * HP_MS)) ||
        thread->phase != HP_THREAD_HELD || hp_pc(&thread->registers) != hp_pc(&stub->start))
        return error;
    hotpatch_error_free(error);
    HP_TRY(take_back(process, thread, state, code));
    return hp_fail(HOTPATCH_BUSY,
                   "thread %d does not run: its cgroup is frozen, or it gets no processor time",
                   thread->id);
}

static hp_error *run_one_syscall(hp_process *process, hp_thread *thread) {
    for (int stops = 0; stops < 2; stops += thread->is_at_syscall) {
        HP_TRY(hp_thread_run_to_syscall(thread));
        HP_TRY(await_held(process, thread));
    }
    return NULL;
}

hp_error *hp_run_syscalls(hp_process *process, hp_thread *thread, uint64_t slot,
                          const hp_syscall *calls, size_t count, int64_t *result) {
    HP_SCRATCH(scratch);
    hp_thread_state state;
    HP_TRY(hp_seccomp_allows(process, thread, calls, count));
    HP_TRY(save(process, thread, &state));
    hp_buffer code = {.arena = &scratch, .address = slot};
    hp_stub stub = hp_emit_syscall_stub(&code, &state);
    *result = 0;
    for (size_t i = 0; i < count && *result == 0; i++) {
        hp_load_syscall(&stub.start, &calls[i]);
        HP_TRY(i ? hp_thread_set_registers(thread, &stub.start)
                 : enter(process, thread, &code, &stub.start));
        hp_error *error = run_one_syscall(process, thread);
        if (error)
            return give_up(process, thread, &state, &code, &stub, error);
        if (hp_syscall_result(&thread->registers) < 0)
            *result = hp_syscall_result(&thread->registers);
    }
    /* The thread is at a syscall exit. Detaching from there takes it through the kernel's signal
     * path, which restarts its own call; merely resuming it would not. */
    return take_back(process, thread, &state, &code);
}

static hp_error *await_outcome(hp_process *process, hp_thread *thread, uint64_t address,
                               uint64_t deadline, hp_outcome *outcome) {
    for (uint64_t nap = 10 * HP_US; hp_now() < deadline; nap = hp_min(nap * 2, HP_MS)) {
        hp_hold_renew(0);
        hp_sleep(nap);
        HP_TRY(hp_read(process, address, &outcome->done, sizeof outcome->done));
        if (outcome->done)
            return hp_read(process, address, outcome, sizeof *outcome);
        /* SIGSTOP and faults cannot be blocked, and hold the thread until we pass them on. */
        thread->phase = HP_THREAD_STOPPING;
        HP_TRY(hp_thread_await(process, thread, 0));
        if (thread->phase == HP_THREAD_GONE)
            return await_held(process, thread);
        if (thread->phase == HP_THREAD_HELD)
            HP_TRY(hp_thread_resume(thread));
        thread->phase = HP_THREAD_RESUMED;
    }
    return hp_fail(HOTPATCH_BUSY, "thread %d has not finished in time, and goes on by itself",
                   thread->id);
}

static hp_error *run_long_stub(hp_process *process, hp_thread *thread, hp_workspace workspace,
                               const hp_thread_state *state, const hp_buffer *code,
                               const hp_stub *stub, uint64_t deadline, int64_t *result) {
    const hp_syscall wait = {SYS_rt_sigtimedwait, {0, 0, 0, sizeof(uint64_t)}};
    hp_outcome outcome = {0};
    if (code->size > hp_size(workspace.code))
        return hp_refuse("the change is too large to be written from inside the process");
    HP_TRY(hp_seccomp_allows(process, thread, &wait, 1));
    HP_TRY(hp_write_verified(process, workspace.outcome, &outcome, sizeof outcome));
    HP_TRY(enter(process, thread, code, &stub->start));
    HP_TRY(hp_thread_resume(thread));
    hp_error *error = await_outcome(process, thread, workspace.outcome, deadline, &outcome);
    if (error)
        return give_up(process, thread, state, code, stub, error);
    HP_TRY(hp_thread_interrupt(process, thread));
    HP_TRY(await_held(process, thread));
    *result = outcome.result;
    /* The stub then stays as a stale one, and its memory must not be used again yet. */
    if (!hp_contains(stub->owned, hp_pc(&thread->registers)))
        return hp_fail(HOTPATCH_BUSY,
                       "the machine is too busy: thread %d finished before we were back",
                       thread->id);
    return take_back(process, thread, state, code);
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
    hp_thread_state state;
    HP_TRY(save(process, thread, &state));
    hp_buffer code = {.arena = &scratch, .address = workspace.code.start};
    hp_stub stub = hp_emit_writer_stub(&code, &state, steps, count, workspace.outcome);
    return run_long_stub(process, thread, workspace, &state, &code, &stub,
                         hp_now() + process->timeout, result);
}

hp_error *hp_run_call(hp_process *process, hp_thread *thread, hp_workspace workspace,
                      const hp_call *call, uint64_t deadline, int64_t *result) {
    HP_SCRATCH(scratch);
    hp_thread_state state;
    HP_TRY(save(process, thread, &state));
    hp_buffer code = {.arena = &scratch, .address = workspace.code.start};
    hp_stub stub = hp_emit_call_stub(&code, &state, call, workspace.outcome);
    return run_long_stub(process, thread, workspace, &state, &code, &stub, deadline, result);
}
