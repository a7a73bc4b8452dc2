/* One stop of the process after another, until one finds a safe point. */
#include "commit/commit.h"

#include "base/clock.h"
#include "commit/report.h"
#include "commit/watch.h"
#include "commit/write.h"
#include "trace/seccomp.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#define DEFAULT_MAX_PAUSE (100 * HP_MS)
#define PAUSE_PER_THREAD (200 * HP_US)
#define RELEASE_PATIENCE (500 * HP_MS)
#define LONGEST_REST HP_SECOND
#define MAX_OVERTIME 3U /* attempts after the timeout */

typedef struct {
    hp_session *session;
    hp_transition transition;
    hp_world world;
    hp_ranges stale_stubs;
    hp_watch watch;
    uint64_t patience; /* how long blockers may take to leave */
    size_t written;    /* moves made so far */
    bool is_parking, is_done;
} attempt;

/* A thread in a stub hides where it will go on, so stale stubs block every stop. */
static hp_error *find_stale_stubs(attempt *turn) {
    hp_session *session = turn->session;
    hp_ranges spare = {0};
    uint64_t unused = 0;
    HP_TRY(hp_spare_code(&session->program, &spare));
    HP_TRY(hp_survey_slots(&session->process, &spare, &unused, &turn->stale_stubs));
    HP_EACH (record, &session->records)
        if ((*record)->has_stale_stub)
            HP_PUSH(session->arena, &turn->stale_stubs, (*record)->header.workspace);
    HP_EACH (stub, &turn->stale_stubs)
        HP_PUSH(turn->transition.arena, &turn->transition.zones.functions, *stub);
    hp_ranges_merge(&turn->transition.zones.functions);
    return NULL;
}

static hp_error *set_hold(attempt *turn, uint32_t hold) {
    HP_EACH (record, &turn->session->records)
        if (hp_ranges_contain(&turn->transition.zones.parking, (*record)->header.parking.start))
            HP_TRY(hp_write_verified(&turn->session->process, HP_CONTROL_FIELD(*record, hold),
                                     &hold, sizeof hold));
    return NULL;
}

static bool may_sleep_in_gate(attempt *turn) {
    const hp_syscall wait = {SYS_futex, {0, FUTEX_WAIT_PRIVATE, 1}};
    const hp_process *process = &turn->session->process;
    HP_EACH (member, &turn->world.members)
        if (process->has_seccomp && member->is_blocked && member->thread.phase == HP_THREAD_HELD &&
            !hp_succeeded(hp_seccomp_allows(process, &member->thread, &wait, 1)))
            return false;
    return true;
}

/* A thread that is nearly always in the function is never caught outside it. So its next call is
 * made to wait in the gate, which changes nothing else about the program. */
static hp_error *start_parking(attempt *turn) {
    hp_transition *transition = &turn->transition;
    if (turn->is_parking || !transition->can_park || !transition->wants_gates ||
        turn->world.in_interiors)
        return NULL;
    transition->can_park = may_sleep_in_gate(turn);
    if (!transition->can_park)
        return NULL;
    while (turn->written < transition->moves.count &&
           transition->moves.items[turn->written].phase <= HP_GATE)
        turn->written++;
    HP_TRY(hp_watch_check(turn->session, &turn->watch));
    HP_TRY(hp_write_stopped(turn->session, &turn->world, transition, 0, turn->written));
    turn->is_parking = true;
    return set_hold(turn, 1);
}

static hp_error *reach_safe_point(attempt *turn) {
    hp_world *world = &turn->world;
    uint64_t max_pause = turn->session->options.max_pause_ns;
    if (!max_pause)
        max_pause = DEFAULT_MAX_PAUSE + PAUSE_PER_THREAD * world->members.count;
    /* Releasing takes time too. */
    uint64_t deadline = hp_now() + max_pause / 4 * 3;
    HP_TRY(hp_world_stop_idle(world, deadline));
    if (world->late.id || (world->blocked && !turn->transition.wants_gates))
        return NULL;
    HP_TRY(hp_world_stop_all(world, deadline));
    /* The allowance for many threads is for stopping them, not for waiting. */
    uint64_t patience = turn->session->options.max_pause_ns
                            ? turn->patience
                            : hp_min(turn->patience, DEFAULT_MAX_PAUSE / 8 * 5);
    uint64_t give_up = hp_min(hp_now() + patience, deadline - max_pause / 8);
    for (uint64_t moment = 10 * HP_US; world->blocked && !world->late.id; moment += moment / 4) {
        uint64_t now = hp_now();
        if (now >= give_up)
            break;
        HP_TRY(start_parking(turn));
        HP_TRY(hp_world_nudge(world, hp_min(hp_min(moment, HP_MS), give_up - now), deadline));
    }
    return NULL;
}

static hp_error *hold_and_write(attempt *turn) {
    hp_session *session = turn->session;
    HP_TRY(reach_safe_point(turn));
    if (turn->world.blocked || turn->world.late.id)
        return NULL;
    HP_TRY(hp_watch_check(session, &turn->watch));
    HP_TRY(hp_adopt_variables(session, &turn->transition));
    HP_TRY(hp_write_stopped(session, &turn->world, &turn->transition, turn->written,
                            turn->transition.moves.count));
    turn->is_done = true;
    return NULL;
}

static hp_error *make_attempt(attempt *turn, hp_arena *arena) {
    hp_session *session = turn->session;
    turn->transition.arena = arena;
    turn->world =
        (hp_world){&session->program, session->unwinder, &turn->transition.zones, .arena = arena};
    /* An earlier attempt, or a writer inside, may have got as far as tying the switches together.
     */
    HP_EACH (record, &session->records)
        HP_TRY(hp_read(&session->process, (*record)->header.region.start, &(*record)->control,
                       sizeof(hp_control)));
    if (turn->transition.purpose == HP_CHANGING)
        HP_TRY(hp_watch_begin(session, arena, &turn->watch));
    HP_TRY(hp_plan_transition(session, &turn->transition));
    HP_TRY(find_stale_stubs(turn));
    HP_TRY(hp_touch_pages(session, &turn->transition));
    HP_TRY(hp_world_survey(&turn->world));
    HP_TRY(hp_arena_check(session->arena));

    hp_error *error = hold_and_write(turn);
    if (turn->is_parking)
        error = hp_first_error(error, set_hold(turn, 0));
    hp_world_release(&turn->world, hp_max(session->deadline, hp_now() + RELEASE_PATIENCE));
    hp_session_note_pause(session, turn->world.pause, turn->world.window);
    if (error || !turn->is_done)
        return error;
    HP_EACH (stub, &turn->stale_stubs)
        HP_TRY(hp_wipe(&session->process, *stub));
    if (turn->transition.purpose != HP_CHANGING)
        return NULL;
    session->report.threads_stopped = true;
    session->report.threads = (uint32_t)turn->world.held;
    return hp_report_changes(session, &turn->transition, true);
}

/* The process runs at least four times as long as it was held. And while the blocker sleeps on in
 * the same place, another stop is unlikely to find anything new. */
static hp_error *wait_before_retry(hp_session *session, const hp_world *world,
                                   const char *obstacle) {
    const hp_process *process = &session->process;
    uint64_t earliest = hp_now() + hp_max(4 * world->window, HP_MS);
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
        sleeps = is_there ? hp_thread_sleeps(process, world->blocker) : 0;
        has_moved = has_moved || !sleeps || (earlier && earlier != sleeps) || hp_now() > latest;
        if (has_moved && hp_now() >= earliest)
            break;
    }
    return NULL;
}

/* A thread that only waited for a processor says nothing about whether there is a safe point. */
static bool was_starved(const hp_session *session, const hp_world *world) {
    return !world->blocker && world->late.phase == HP_THREAD_STOPPING &&
           !session->options.max_pause_ns &&
           hp_thread_run_state(&session->process, world->late.id) != 'D';
}

hp_error *hp_attempt_until_done(hp_session *session, hp_purpose purpose) {
    HP_TRY(hp_seccomp_check_readable(&session->process));
    HP_TRY(hp_session_load_unwinder(session));
    for (unsigned round = 0, overtime = 0;; round++) {
        HP_SCRATCH(scratch);
        attempt turn = {session,
                        {.purpose = purpose, .wants_gates = round > 0},
                        .patience = (200 * HP_US) << hp_min(2 * (uint64_t)round, 20)};
        session->report.attempts += purpose == HP_CHANGING;
        HP_TRY(make_attempt(&turn, &scratch));
        if (turn.is_done)
            return NULL;
        hp_error *obstacle = hp_world_obstacle(&turn.world);
        hp_error *error = hp_process_check(&session->process);
        if (!error && round > 0)
            error = wait_before_retry(session, &turn.world, obstacle->message);
        if (error)
            return hp_first_error(error, obstacle);
        if (hp_now() >= session->deadline &&
            !(was_starved(session, &turn.world) && overtime++ < MAX_OVERTIME))
            return hp_explain(obstacle, "no safe point within %.3g s",
                              (double)session->options.timeout_ns / (double)HP_SECOND);
        hotpatch_error_free(obstacle);
    }
}
