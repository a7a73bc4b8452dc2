#include "commit/attempt.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/commit.h"
#include "commit/parking.h"
#include "commit/report.h"
#include "commit/watch.h"
#include "commit/write.h"
#include "trace/hold.h"
#include "trace/seccomp.h"

#define DEFAULT_MAX_PAUSE (100 * HP_MS)
#define PAUSE_PER_THREAD (200 * HP_US)
#define RELEASE_TIMEOUT (500 * HP_MS)
#define LONGEST_REST HP_SECOND
#define MAX_OVERTIME 3U /* attempts after the timeout */

/* What the caller wants from the stop. */
typedef struct {
    hp_purpose purpose;
    const hp_ranges *off_stack; /* zones in addition to the transition's, or NULL */
    hp_stopped_action *action;  /* or NULL */
    void *context;
} goal;

typedef struct {
    hp_session *session;
    const goal *goal;
    hp_transition transition;
    hp_world world;
    hp_ranges stale_stubs;
    hp_watch watch;
    uint64_t blocker_wait; /* how long threads may take to leave the zones during this stop */
    size_t written;        /* moves made so far */
    bool is_parking, is_done;
} attempt;

/* A dead tracer may have left a thread in a stub. Such a thread's real registers are hidden in the
 * stub, so it blocks every stop until it has left. */
static hp_error *find_stale_stubs(attempt *self) {
    hp_session *session = self->session;
    hp_ranges spare = {0};
    HP_TRY(hp_spare_code(&session->program, &spare));
    HP_TRY(hp_find_stub_slots(&session->process, &spare, NULL, &self->stale_stubs));
    HP_EACH (record, &session->records)
        if ((*record)->has_stale_stub)
            HP_PUSH(session->arena, &self->stale_stubs, (*record)->header.workspace);
    HP_EACH (stub, &self->stale_stubs)
        HP_PUSH(self->transition.arena, &self->transition.zones.functions, *stub);
    return NULL;
}

static hp_error *complete_zones(attempt *self) {
    hp_ranges *functions = &self->transition.zones.functions;
    HP_TRY(find_stale_stubs(self));
    if (self->goal->off_stack)
        HP_EACH (range, self->goal->off_stack)
            HP_PUSH(self->transition.arena, functions, *range);
    hp_ranges_merge(functions);
    return NULL;
}

static bool may_park(const attempt *self) {
    return !self->is_parking && self->transition.can_park && self->transition.wants_gates;
}

/* To stop a crowd takes long, and so does to park it. If all threads run in between, no call waits
 * for both. Busy threads get no such break, since they would take our processor. */
static hp_error *park_after_a_break(attempt *self, uint64_t latest, uint64_t deadline) {
    hp_world *world = &self->world;
    uint64_t stopped_at = hp_now();
    uint64_t longest_nap = (hp_max(latest, stopped_at) - stopped_at) / 8;
    uint64_t stop_took = stopped_at - world->started;
    hp_debug("the threads run for a moment before they are parked");
    HP_TRY(hp_world_resume_all(world));
    /* They need about as long to get going as it took to resume them. */
    hp_sleep(hp_min(hp_now() - stopped_at, longest_nap));
    HP_TRY(hp_set_parking(self->session, &self->transition, true));
    /* This costs less than a stop that comes too early, or than polling each thread. */
    hp_sleep(hp_min(stop_took / 2, longest_nap));
    return hp_world_stop_all(world, deadline);
}

static hp_error *start_parking(attempt *self, uint64_t latest, uint64_t deadline) {
    hp_transition *transition = &self->transition;
    const char *danger = hp_parking_danger(&self->world);
    if (danger) {
        hp_debug("gates cannot make calls wait: %s", danger);
        transition->can_park = false;
        return NULL;
    }
    self->written = hp_count_gate_moves(transition);
    HP_TRY(hp_watch_check(self->session, &self->watch));
    HP_TRY(hp_write_stopped(self->session, &self->world, transition, 0, self->written));
    hp_debug("gates are in, and make new calls wait until running ones have returned");
    self->is_parking = true;
    return hp_crowd_sleeps(&self->world) ? park_after_a_break(self, latest, deadline)
                                         : hp_set_parking(self->session, transition, true);
}

/* A write across two pages is made by a held thread, and any one of them may be unfit for that. */
static bool needs_held_threads(const hp_transition *transition) {
    HP_EACH (move, &transition->moves)
        if (hp_straddles_pages(&move->write))
            return true;
    return false;
}

static uint64_t release_deadline(const hp_session *session) {
    return hp_max(session->deadline, hp_now() + RELEASE_TIMEOUT);
}

static hp_error *await_blockers(attempt *self, uint64_t wait, uint64_t latest, uint64_t deadline) {
    hp_world *world = &self->world;
    uint64_t give_up = hp_min(hp_now() + wait, latest);
    for (uint64_t moment = 10 * HP_US; world->blocked && !world->late.id; moment += moment / 4) {
        uint64_t now = hp_now();
        if (now >= give_up)
            break;
        if (!may_park(self) || world->in_interiors) {
            HP_TRY(hp_world_nudge(world, hp_min(hp_min(moment, HP_MS), give_up - now), deadline));
            continue;
        }
        HP_TRY(start_parking(self, latest, deadline));
        /* Until now the threads could enter again, so their time to leave starts over. */
        if (self->is_parking)
            give_up = hp_min(hp_now() + wait, latest);
    }
    return NULL;
}

static hp_error *reach_safe_point(attempt *self) {
    hp_world *world = &self->world;
    uint64_t max_pause = self->session->options.max_pause_ns;
    if (!max_pause)
        max_pause = DEFAULT_MAX_PAUSE + PAUSE_PER_THREAD * world->threads.count;
    hp_hold_renew(max_pause);
    if (!needs_held_threads(&self->transition))
        HP_TRY(hp_world_guard_sleepers(world, release_deadline(self->session) - hp_now()));
    /* Without gates, a stop would hold a crowd in vain. */
    world->blocked = self->transition.wants_gates ? 0 : world->crowd;
    if (world->late.id || world->blocked)
        return NULL;
    hp_hold_renew(max_pause);
    /* The last quarter is for writing and releasing. */
    uint64_t deadline = hp_now() + max_pause / 4 * 3;
    /* The default pause grows with the number of threads, but the wait for blockers does not. */
    uint64_t wait = self->session->options.max_pause_ns
                        ? self->blocker_wait
                        : hp_min(self->blocker_wait, DEFAULT_MAX_PAUSE / 8 * 5);
    HP_TRY(hp_world_stop_idle(world, deadline));
    if (world->late.id || (world->blocked && !self->transition.wants_gates))
        return NULL;
    HP_TRY(hp_world_stop_all(world, deadline));
    return await_blockers(self, wait, deadline - max_pause / 8, deadline);
}

static hp_error *hold_and_write(attempt *self) {
    hp_session *session = self->session;
    HP_TRY(reach_safe_point(self));
    if (self->world.blocked || self->world.late.id)
        return NULL;
    HP_TRY(hp_watch_check(session, &self->watch));
    HP_TRY(hp_adopt_variables(session, &self->transition));
    HP_TRY(hp_write_stopped(session, &self->world, &self->transition, self->written,
                            self->transition.moves.count));
    if (self->goal->action)
        HP_TRY(self->goal->action(session, self->goal->context));
    self->is_done = true;
    return NULL;
}

static hp_error *make_attempt(attempt *self, hp_arena *arena) {
    hp_session *session = self->session;
    self->transition.arena = arena;
    self->world =
        (hp_world){&session->program, session->unwinder, &self->transition.zones, .arena = arena};
    /* An earlier attempt, or a write from inside, may have changed the records' control data. */
    HP_EACH (record, &session->records)
        HP_TRY(hp_read(&session->process, (*record)->header.region.start, &(*record)->control,
                       sizeof(hp_control)));
    if (self->transition.purpose == HP_CHANGING)
        HP_TRY(hp_watch_begin(session, arena, &self->watch));
    HP_TRY(hp_plan_transition(session, &self->transition));
    HP_TRY(complete_zones(self));
    self->world.may_park = may_park(self);
    if (self->world.may_park)
        hp_unwinder_expect(session->unwinder, &self->transition.zones);
    HP_TRY(hp_touch_pages(session, &self->transition));
    HP_TRY(hp_world_list_threads(&self->world));
    HP_TRY(hp_arena_check(session->arena));

    hp_error *error = hold_and_write(self);
    if (self->is_parking)
        error = hp_first_error(error, hp_set_parking(session, &self->transition, false));
    hp_world_release(&self->world, release_deadline(session));
    hp_session_note_pause(session, self->world.pause, self->world.window);
    if (error || !self->is_done)
        return error;
    HP_EACH (stub, &self->stale_stubs)
        HP_TRY(hp_wipe(&session->process, *stub));
    if (self->transition.purpose != HP_CHANGING)
        return NULL;
    session->report.threads_stopped = true;
    session->report.threads = (uint32_t)(self->world.held + self->world.guarded.count);
    return hp_report_changes(session, &self->transition, true);
}

/* Lets the process run four times as long as it was held, and as long as the attempt took. Waits
 * longer while the blocking thread sleeps on in the same place, since another stop would find it
 * there again. */
static hp_error *wait_before_retry(hp_session *session, const hp_world *world,
                                   const char *obstacle) {
    const hp_process *process = &session->process;
    uint64_t earliest = hp_now() + hp_max(hp_max(4 * world->pause, world->window), HP_MS);
    uint64_t latest = hp_now() + LONGEST_REST;
    uint64_t sleeps = 0;
    bool has_moved = false;
    HP_TRY(hp_session_progress(session, obstacle));
    for (uint64_t nap = 500 * HP_US; hp_now() < session->deadline;
         nap = hp_min(nap * 2, 5 * HP_MS)) {
        hp_sleep(nap);
        HP_TRY(hp_session_progress(session, NULL));
        uint64_t earlier = sleeps;
        bool is_there = hp_thread_sleeping_sp(process, world->blocker) == world->blocker_sp;
        sleeps = is_there ? hp_thread_sleep_count(process, world->blocker) : 0;
        has_moved = has_moved || !sleeps || (earlier && earlier != sleeps) || hp_now() > latest;
        if (has_moved && hp_now() >= earliest)
            break;
    }
    return NULL;
}

/* A thread that only waited for a processor says nothing about whether there is a safe point. */
static bool was_starved(const hp_session *session, const hp_world *world) {
    return !world->blocker && world->late.id && !session->options.max_pause_ns &&
           hp_thread_run_state(&session->process, world->late.id) != 'D';
}

static hp_error *attempt_until_done(hp_session *session, const goal *wanted) {
    hp_purpose purpose = wanted->purpose;
    HP_TRY(hp_seccomp_check_readable(&session->process));
    HP_TRY(hp_session_load_unwinder(session));
    for (unsigned round = 0, overtime = 0;; round++) {
        HP_SCRATCH(scratch);
        attempt self = {session,
                        wanted,
                        {.purpose = purpose, .wants_gates = round > 0},
                        .blocker_wait = (200 * HP_US) << hp_min(2 * (uint64_t)round, 20)};
        session->report.attempts += purpose == HP_CHANGING;
        HP_TRY(make_attempt(&self, &scratch));
        if (self.is_done)
            return NULL;
        hp_error *obstacle = hp_world_obstacle(&self.world);
        hp_debug("attempt %u found no safe point: %s", round + 1, obstacle->message);
        hp_error *error = hp_process_check(&session->process);
        if (!error && round > 0)
            error = wait_before_retry(session, &self.world, obstacle->message);
        if (error)
            return hp_first_error(error, obstacle);
        if (hp_now() >= session->deadline &&
            !(was_starved(session, &self.world) && overtime++ < MAX_OVERTIME))
            return hp_explain(obstacle, "no safe point within %.3g s",
                              (double)session->options.timeout_ns / (double)HP_SECOND);
        hotpatch_error_free(obstacle);
    }
}

hp_error *hp_attempt_until_done(hp_session *session, hp_purpose purpose) {
    return attempt_until_done(session, &(goal){.purpose = purpose});
}

hp_error *hp_while_stopped(hp_session *session, const hp_ranges *off_stack,
                           hp_stopped_action *action, void *context) {
    return attempt_until_done(session, &(goal){HP_SWEEPING, off_stack, action, context});
}
