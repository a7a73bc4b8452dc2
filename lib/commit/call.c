#include "commit/call.h"

#include "base/clock.h"
#include "base/debug.h"
#include "runtime/thread_state.h"

#include <string.h>

enum {
    MAX_STACKS_SHOWN = 20
};

/* Why a thread was passed over when it was last looked at. */
typedef struct {
    pid_t id;
    const char *why;
    hp_backtrace frames;
} rejection;

typedef struct {
    hp_session *session;
    uint64_t main_thread_only_until;
    HP_VECTOR(rejection) rejections;
} search;

static hp_error *note_rejection(search *state, rejection found) {
    hp_arena *arena = state->session->arena;
    rejection *slot = NULL;
    HP_EACH (known, &state->rejections)
        if (known->id == found.id)
            slot = known;
    if (!slot) {
        HP_PUSH(arena, &state->rejections, (rejection){.id = found.id});
        slot = &state->rejections.items[state->rejections.count - 1];
    }
    if (slot->why != found.why)
        hp_debug("thread %d cannot run a hook: it %s", found.id, found.why);
    slot->why = found.why;
    slot->frames.count = 0;
    HP_EACH (frame, &found.frames)
        HP_PUSH(arena, &slot->frames, *frame);
    return NULL;
}

static bool can_call(void *context, const hp_thread *thread) {
    HP_SCRATCH(scratch);
    search *state = context;
    const hp_session *session = state->session;
    rejection found = {.id = thread->id};
    if (thread->id != session->process.pid && hp_now() < state->main_thread_only_until)
        return false;
    if (!hp_succeeded(hp_why_thread_cannot_call(session->libc, session->unwinder, thread, &scratch,
                                                &found.frames, &found.why)))
        return false;
    if (found.why)
        hp_ignore(note_rejection(state, found));
    else
        hp_debug("thread %d holds no lock of the C library or the allocator", thread->id);
    return !found.why;
}

static bool is_same_stack(const rejection *a, const rejection *b) {
    if (a->why != b->why || a->frames.count != b->frames.count)
        return false;
    for (size_t i = 0; i < a->frames.count; i++)
        if (a->frames.items[i].pc != b->frames.items[i].pc)
            return false;
    return true;
}

/* Threads with the same stack share a line. */
static const char *describe_rejections(search *state) {
    hp_program *program = &state->session->program;
    const rejection *end = state->rejections.items + state->rejections.count;
    const char *text = "";
    size_t shown = 0;
    HP_EACH (one, &state->rejections) {
        size_t alike = 0;
        if (!one->id)
            continue;
        if (shown++ == MAX_STACKS_SHOWN)
            return hp_format(program->arena, "%s\nFurther threads are left out.", text);
        for (rejection *other = one + 1; other < end; other++) {
            if (other->id && is_same_stack(one, other)) {
                other->id = 0;
                alike++;
            }
        }
        text = hp_format(program->arena, "%s\nthread %d (%s)%s %s: %s", text, one->id,
                         hp_thread_name(program->process, one->id),
                         alike ? hp_format(program->arena, ", like %zu more,", alike) : "",
                         one->why, hp_backtrace_text(program, &one->frames));
    }
    return text;
}

static hp_error *prepare(hp_session *session) {
    HP_TRY(hp_session_load_unwinder(session));
    if (session->libc)
        return NULL;
    hp_libc *libc = NULL;
    HP_NEW(session->arena, libc, 1);
    HP_TRY(hp_libc_read(&session->program, libc));
    session->libc = libc;
    return NULL;
}

hp_error *hp_borrow_for_call(hp_session *session, uint64_t timeout, hp_thread *thread) {
    search state = {.session = session};
    HP_TRY(prepare(session));
    /* A cancellation that comes during the call cannot unwind the thread's own stack. Programs
     * hardly ever cancel their main thread. */
    if (session->libc->may_cancel)
        state.main_thread_only_until = hp_now() + hp_min(timeout / 2, 250 * HP_MS);
    hp_error *error = hp_session_borrow_if(session, can_call, &state, hp_now() + timeout, thread);
    if (!error || error->code != HOTPATCH_BUSY || !state.rejections.count)
        return error;
    hp_ignore(error);
    return hp_fail(
        HOTPATCH_BUSY,
        "no thread is known to be free of the locks of the C library and the "
        "allocator%s\nRetry with a longer --timeout, or while the process works or waits "
        "elsewhere.%s A patch that does this work in its own functions, at their first "
        "call, needs no thread.",
        describe_rejections(&state),
        session->libc->is_anonymous ? " Its symbols (--debug-file) would tell more." : "");
}

static bool has_tls(void *context, const hp_thread *thread) {
    return hp_thread_has_tls(context, thread);
}

hp_error *hp_borrow_for_resolver(hp_session *session, uint64_t timeout, hp_thread *thread) {
    if (session->process.interpreter && !hp_debugger_interface(&session->program))
        return hp_fail(HOTPATCH_BUSY, "the process is still starting");
    return hp_session_borrow_if(session, has_tls, &session->process, hp_now() + timeout, thread);
}

hp_error *hp_call_and_give_back(hp_session *session, hp_thread *thread, const hp_record *record,
                                uint64_t function, bool is_resolver, int64_t *result) {
    hp_call call = {.function = function,
                    .is_resolver = is_resolver,
                    .stack_top = record->header.stack_top,
                    .errno_location = session->libc ? session->libc->errno_location : 0,
                    .set_cancel_state = session->libc ? session->libc->set_cancel_state : 0};
    uint64_t deadline = hp_now() + hp_max(session->options.timeout_ns, HP_SECOND) + HP_SECOND;
    hp_error *error =
        hp_run_call(&session->process, thread, hp_workspace_of(record), &call, deadline, result);
    hp_session_give_back(session, thread);
    return error;
}
