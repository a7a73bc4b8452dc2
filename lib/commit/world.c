#include "commit/world.h"

#include "base/clock.h"
#include "process/scheduling.h"
#include "program/code.h"
#include "program/resolve.h"
#include "trace/reaper.h"

#include <stdlib.h>

#define LONGEST_NAP (100 * HP_US)

enum {
    FRAMES_SHOWN = 16,
    BATCH = 16
};

static int compare_members(const void *a, const void *b) {
    return ((const hp_member *)a)->thread.id - ((const hp_member *)b)->thread.id;
}

static hp_error *add_new_threads(hp_world *world, bool classify) {
    HP_SCRATCH(scratch);
    hp_process *process = world->program->process;
    hp_thread_ids ids = {0};
    HP_TRY(hp_list_threads(process, &scratch, &ids));
    size_t known = world->members.count;
    HP_EACH (id, &ids) {
        hp_member member = {.thread = {.id = *id, .was_running = true}};
        hp_member *old =
            known ? bsearch(&member, world->members.items, known, sizeof member, compare_members)
                  : NULL;
        if (*id == process->pid && process->main_thread_gone)
            continue;
        if (classify) {
            int processor = hp_thread_processor(process, *id);
            member.thread.was_running = processor >= 0;
            hp_avoid_processor(process, processor);
        }
        if (!old)
            HP_PUSH(world->arena, &world->members, member);
        else if (old->thread.phase == HP_THREAD_GONE) /* its ID may have been used again */
            *old = member;
    }
    HP_SORT(&world->members, compare_members);
    return NULL;
}

hp_error *hp_world_survey(hp_world *world) {
    HP_TRY(hp_reaper_start(world->arena, world->program->process));
    return add_new_threads(world, true);
}

static void check(hp_world *world, hp_member *member) {
    hp_verdict verdict;
    hp_check_stack(world->unwinder, &member->thread, world->zones, &verdict);
    member->is_checked = true;
    member->is_blocked = hp_is_blocked(&verdict);
    member->in_interior = verdict.in_interior || verdict.is_unknown;
    if (member->is_blocked) {
        world->blocker = member->thread.id;
        world->blocker_sp = hp_sp(&member->thread.registers);
        world->verdict = verdict;
    }
}

static void tally(hp_world *world) {
    world->held = world->blocked = world->in_interiors = 0;
    HP_EACH (member, &world->members) {
        if (member->thread.phase != HP_THREAD_HELD)
            continue;
        world->held++;
        world->blocked += member->is_blocked;
        world->in_interiors += member->in_interior;
    }
}

typedef struct {
    size_t woken;
    uint64_t batch_began;
} pacing;

/* A sleeper runs for a moment to stop, and again to go back to sleep. Woken without a break, they
 * pile up, and the scheduler hands the pile to the processors of the running threads. */
static void pace(const hp_world *world, pacing *tempo) {
    if (++tempo->woken % BATCH != 0 || !hp_has_own_processor(world->program->process))
        return;
    hp_sleep(hp_min((hp_now() - tempo->batch_began) / 3, LONGEST_NAP));
    tempo->batch_began = hp_now();
}

static hp_error *stop_members(hp_world *world, bool running_too, uint64_t deadline) {
    hp_process *process = world->program->process;
    pacing tempo = {0, hp_now()};
    if (!world->started)
        world->started = hp_now();
    HP_EACH (member, &world->members) {
        if (member->is_checked || (member->thread.was_running && !running_too))
            continue;
        if (member->thread.was_running && !world->running_stopped)
            world->running_stopped = hp_now();
        HP_TRY(hp_thread_interrupt(process, &member->thread));
        if (!world->running_stopped)
            pace(world, &tempo);
    }
    HP_EACH (member, &world->members) {
        if (member->is_checked || member->thread.phase == HP_THREAD_FREE)
            continue;
        HP_TRY(hp_thread_await(process, &member->thread, deadline));
        if (member->thread.phase == HP_THREAD_STOPPING ||
            (world->members.count > 1 && hp_now() > deadline)) {
            world->late = member->thread;
            break;
        }
        if (member->thread.phase == HP_THREAD_HELD)
            check(world, member);
    }
    tally(world);
    return NULL;
}

hp_error *hp_world_stop_idle(hp_world *world, uint64_t deadline) {
    return stop_members(world, false, deadline);
}

hp_error *hp_world_stop_all(hp_world *world, uint64_t deadline) {
    const hp_process *process = world->program->process;
    for (;;) {
        HP_TRY(stop_members(world, true, deadline));
        HP_TRY(hp_process_check(process));
        /* Held threads create no more, so equal counts mean that we hold them all. */
        if (world->late.id || (world->held && world->held == hp_count_threads(process)))
            return NULL;
        if (hp_now() > deadline) {
            world->late = (hp_thread){.id = process->pid};
            return NULL;
        }
        HP_TRY(add_new_threads(world, false));
    }
}

/* A thread that is parked at one function while it is still inside another has to be let through.
 */
static hp_error *unpark(const hp_world *world, hp_thread *thread) {
    hp_registers registers = thread->registers;
    if (hp_syscall_number(&registers) < 0 ||
        !hp_ranges_contain(&world->zones->parking, hp_pc(&registers)))
        return NULL;
    hp_set_syscall_result(&registers, 0);
    return hp_thread_set_registers(thread, &registers);
}

hp_error *hp_world_nudge(hp_world *world, uint64_t moment, uint64_t deadline) {
    HP_EACH (member, &world->members) {
        /* One that job control has stopped must stay so. */
        if (!member->is_blocked || member->thread.phase != HP_THREAD_HELD ||
            member->thread.is_job_stopped)
            continue;
        HP_TRY(unpark(world, &member->thread));
        HP_TRY(hp_thread_resume(&member->thread));
        member->is_checked = false;
    }
    hp_sleep(moment);
    return hp_world_stop_all(world, deadline);
}

/* Nothing tells of a main thread that another thread's exec has replaced. */
static bool may_yet_stop(const hp_process *process, const hp_thread *thread) {
    return thread->phase == HP_THREAD_STOPPING &&
           (thread->id != process->pid || hp_succeeded(hp_process_check(process)));
}

void hp_world_release(hp_world *world, uint64_t deadline) {
    hp_process *process = world->program->process;
    if (!world->started)
        return;
    for (int running = 1; running >= 0; running--) {
        pacing tempo = {0, hp_now()};
        HP_EACH (member, &world->members) {
            if (member->thread.was_running != running || member->thread.phase == HP_THREAD_FREE)
                continue;
            hp_thread_release(process, &member->thread, 0);
            if (!running)
                pace(world, &tempo);
        }
        if (running && world->running_stopped)
            world->pause = hp_now() - world->running_stopped;
    }
    world->window = hp_now() - world->started;
    if (!world->running_stopped)
        world->pause = world->window;
    /* Each late thread is freed as soon as it stops, whatever the others do. */
    for (bool waiting = true; waiting;) {
        waiting = false;
        HP_EACH (member, &world->members) {
            hp_thread_release(process, &member->thread, 0);
            waiting = waiting || may_yet_stop(process, &member->thread);
        }
        waiting = waiting && hp_now() < deadline;
        if (waiting)
            hp_sleep(200 * HP_US);
    }
}

static const char *backtrace_text(hp_program *program, const hp_verdict *verdict) {
    const char *text = "";
    bool shown = false;
    for (size_t i = 0; i < verdict->frame_count && i < FRAMES_SHOWN; i++) {
        hp_function function;
        uint64_t address = verdict->frames[i];
        /* Only the frame that is in the way needs its offset. */
        if (address != verdict->obstacle && hp_function_at(program, address - (i > 0), &function))
            address = function.range.start;
        shown = shown || verdict->frames[i] == verdict->obstacle;
        text = hp_format(program->arena, "%s%s%s", text, i ? " <- " : "",
                         hp_describe(program, address));
    }
    if (shown || !verdict->obstacle)
        return text;
    return hp_format(program->arena, "%s <- ... <- %s%s", text,
                     hp_describe(program, verdict->obstacle),
                     verdict->was_scanned ? " (found by a scan: the stack cannot be unwound)" : "");
}

hp_error *hp_world_obstacle(const hp_world *world) {
    hp_program *program = world->program;
    const hp_verdict *verdict = &world->verdict;
    if (!world->blocker && world->late.phase == HP_THREAD_STOPPING)
        return hp_thread_would_not_stop(program->process, &world->late);
    if (!world->blocker)
        return hp_fail(HOTPATCH_BUSY, "its %zu threads could not all be stopped within --max-pause",
                       world->members.count);
    hp_function function;
    uint64_t start = verdict->obstacle;
    if (hp_function_at(program, start - (start != verdict->frames[0]), &function))
        start = function.range.start;
    const char *what = verdict->obstacle ? hp_format(program->arena, "%s stayed in use",
                                                     hp_describe(program, start))
                                         : "a stack could be neither unwound nor searched";
    return hp_fail(HOTPATCH_BUSY, "%s\nthread %d (%s): %s", what, world->blocker,
                   hp_thread_name(program->process, world->blocker),
                   backtrace_text(program, verdict));
}
