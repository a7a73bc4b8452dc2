#include "commit/world.h"

#include "base/clock.h"
#include "base/debug.h"
#include "process/scheduling.h"
#include "program/code.h"
#include "program/resolve.h"
#include "trace/hold.h"
#include "trace/reaper.h"

#include <stdlib.h>

#define LONGEST_NAP (100 * HP_US)

enum {
    BATCH = 16
};

static int compare_ids(const void *a, const void *b) {
    return ((const hp_world_thread *)a)->thread.id - ((const hp_world_thread *)b)->thread.id;
}

/* Adds the threads that are not on the list yet. Before the stop, it also finds out which of them
 * run, and moves us off their processors. */
static hp_error *add_new_threads(hp_world *world) {
    HP_SCRATCH(scratch);
    hp_process *process = world->program->process;
    hp_thread_ids ids = {0};
    HP_TRY(hp_list_threads(process, &scratch, &ids));
    size_t known = world->threads.count;
    world->kernel_workers.count = 0;
    HP_EACH (id, &ids) {
        hp_world_thread entry = {.thread.id = *id};
        hp_world_thread *old =
            known ? bsearch(&entry, world->threads.items, known, sizeof entry, compare_ids) : NULL;
        /* The ID of a thread that is gone may have been used again. */
        if ((old && old->thread.phase != HP_THREAD_GONE) ||
            (*id == process->pid && process->main_thread_gone))
            continue;
        hp_task task = hp_read_task(process, *id);
        /* A task that has vanished is not waited for. It may have been a kernel worker. */
        if (!task.state)
            continue;
        if (task.is_kernel_worker) {
            HP_PUSH(world->arena, &world->kernel_workers, *id);
            continue;
        }
        entry.thread.was_running = world->started || task.processor >= 0;
        if (!world->started)
            hp_avoid_processor(process, task.processor);
        if (old)
            *old = entry;
        else
            HP_PUSH(world->arena, &world->threads, entry);
    }
    HP_SORT(&world->threads, compare_ids);
    return NULL;
}

hp_error *hp_world_list_threads(hp_world *world) {
    HP_TRY(hp_reaper_start(world->arena, world->program->process));
    return add_new_threads(world);
}

static void check(hp_world *world, hp_world_thread *entry) {
    hp_verdict verdict;
    hp_check_stack(world->unwinder, &entry->thread, world->zones, &verdict);
    entry->is_checked = true;
    entry->is_blocked = hp_is_blocked(&verdict);
    entry->in_interior = verdict.in_interior || verdict.is_unknown;
    if (entry->is_blocked) {
        world->blocker = entry->thread.id;
        world->blocker_sp = hp_sp(&entry->thread.registers);
        world->verdict = verdict;
    }
}

static void tally(hp_world *world) {
    world->held = world->blocked = world->in_interiors = 0;
    HP_EACH (entry, &world->threads) {
        if (entry->thread.phase != HP_THREAD_HELD)
            continue;
        world->held++;
        world->blocked += entry->is_blocked;
        world->in_interiors += entry->in_interior;
    }
}

typedef struct {
    size_t woken;
    uint64_t batch_began;
} pacing;

/* A sleeping thread has to run for a moment to stop, and again to go back to sleep. If we wake many
 * without a break, they queue up, and the scheduler moves them to the processors of the target's
 * running threads. So we nap after each batch. */
static void pace(const hp_world *world, pacing *tempo) {
    if (++tempo->woken % BATCH != 0 || !hp_has_own_processor(world->program->process))
        return;
    hp_sleep(hp_min((hp_now() - tempo->batch_began) / 3, LONGEST_NAP));
    tempo->batch_began = hp_now();
}

typedef enum {
    IDLE_THREADS,
    ALL_THREADS
} selection;

static hp_error *stop_threads(hp_world *world, selection which, uint64_t deadline) {
    hp_process *process = world->program->process;
    pacing tempo = {0, hp_now()};
    if (!world->started)
        world->started = hp_now();
    HP_EACH (entry, &world->threads) {
        if (entry->is_checked || (entry->thread.was_running && which == IDLE_THREADS))
            continue;
        if (entry->thread.was_running && !world->running_stopped)
            world->running_stopped = hp_now();
        HP_TRY(hp_thread_interrupt(process, &entry->thread));
        if (!world->running_stopped)
            pace(world, &tempo);
    }
    HP_EACH (entry, &world->threads) {
        if (entry->is_checked || entry->thread.phase == HP_THREAD_FREE)
            continue;
        HP_TRY(hp_thread_await(process, &entry->thread, deadline));
        if (entry->thread.phase == HP_THREAD_STOPPING ||
            (world->threads.count > 1 && hp_now() > deadline)) {
            world->late = entry->thread;
            break;
        }
        if (entry->thread.phase == HP_THREAD_HELD)
            check(world, entry);
    }
    tally(world);
    return NULL;
}

hp_error *hp_world_stop_idle(hp_world *world, uint64_t deadline) {
    return stop_threads(world, IDLE_THREADS, deadline);
}

/* Held threads create no others, so it is enough to compare counts. Kernel workers come and go
 * meanwhile. One that was listed before the count and is still there after it was counted. */
static bool holds_every_thread(const hp_world *world) {
    const hp_process *process = world->program->process;
    size_t count = hp_count_threads(process);
    size_t workers = 0;
    HP_EACH (id, &world->kernel_workers)
        workers += hp_read_task(process, *id).is_kernel_worker;
    return world->held && world->held + workers == count;
}

hp_error *hp_world_stop_all(hp_world *world, uint64_t deadline) {
    const hp_process *process = world->program->process;
    for (;;) {
        HP_TRY(stop_threads(world, ALL_THREADS, deadline));
        HP_TRY(hp_process_check(process));
        if (world->late.id || holds_every_thread(world))
            return NULL;
        if (hp_now() > deadline) {
            world->late = (hp_thread){.id = process->pid};
            return NULL;
        }
        HP_TRY(add_new_threads(world));
    }
}

/* Ends the futex wait of a thread that is parked at one function's gate while it is still inside
 * another function. It could never leave that one otherwise. */
static hp_error *unpark(const hp_world *world, hp_thread *thread) {
    hp_registers registers = thread->registers;
    if (hp_syscall_number(&registers) < 0 ||
        !hp_ranges_contain(&world->zones->parking, hp_pc(&registers)))
        return NULL;
    hp_finish_syscall(&registers, 0);
    return hp_thread_set_registers(thread, &registers);
}

hp_error *hp_world_nudge(hp_world *world, uint64_t moment, uint64_t deadline) {
    HP_EACH (entry, &world->threads) {
        /* A thread that job control has stopped must stay stopped. */
        if (!entry->is_blocked || entry->thread.phase != HP_THREAD_HELD ||
            entry->thread.is_job_stopped)
            continue;
        HP_TRY(unpark(world, &entry->thread));
        HP_TRY(hp_thread_resume(&entry->thread));
        entry->is_checked = false;
    }
    hp_sleep(moment);
    return hp_world_stop_all(world, deadline);
}

/* When another thread's exec replaces the main thread, no wait ever reports on the old one. */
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
        HP_EACH (entry, &world->threads) {
            if (entry->thread.was_running != running || entry->thread.phase == HP_THREAD_FREE)
                continue;
            hp_hold_renew(0);
            hp_thread_detach(process, &entry->thread, 0);
            if (!running)
                pace(world, &tempo);
        }
        if (running && world->running_stopped)
            world->pause = hp_now() - world->running_stopped;
    }
    world->window = hp_now() - world->started;
    if (!world->running_stopped)
        world->pause = world->window;
    /* Poll the late threads, so that each is detached as soon as it stops. */
    for (bool waiting = true; waiting;) {
        waiting = false;
        HP_EACH (entry, &world->threads) {
            hp_thread_detach(process, &entry->thread, 0);
            waiting = waiting || may_yet_stop(process, &entry->thread);
        }
        waiting = waiting && hp_now() < deadline;
        hp_hold_renew(0);
        if (waiting)
            hp_sleep(200 * HP_US);
    }
    hp_hold_end();
    hp_debug("held %zu of %zu threads for %.3f ms; %zu were in the way", world->held,
             world->threads.count, (double)world->window / (double)HP_MS, world->blocked);
    if (world->kernel_workers.count)
        hp_debug("left %zu kernel workers (io_uring, vhost) running", world->kernel_workers.count);
}

hp_error *hp_world_obstacle(const hp_world *world) {
    hp_program *program = world->program;
    const hp_verdict *verdict = &world->verdict;
    if (!world->blocker && world->late.phase == HP_THREAD_STOPPING)
        return hp_thread_would_not_stop(program->process, &world->late);
    if (!world->blocker)
        return hp_fail(HOTPATCH_BUSY, "its %zu threads could not all be stopped within --max-pause",
                       world->threads.count);
    hp_function function;
    uint64_t start = verdict->obstacle;
    if (hp_function_at(program, verdict->in_function, &function))
        start = function.range.start;
    const char *what = verdict->obstacle ? hp_format(program->arena, "%s stayed in use",
                                                     hp_describe(program, start))
                                         : "a stack could be neither unwound nor searched";
    return hp_fail(HOTPATCH_BUSY, "%s\nthread %d (%s): %s", what, world->blocker,
                   hp_thread_name(program->process, world->blocker),
                   hp_verdict_text(program, verdict));
}
