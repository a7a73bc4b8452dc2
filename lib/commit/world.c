#include "commit/world.h"

#include "base/clock.h"
#include "base/debug.h"
#include "process/scheduling.h"
#include "program/code.h"
#include "program/resolve.h"
#include "trace/hold.h"

#include <stdlib.h>

#define LONGEST_NAP (100 * HP_US)

enum {
    BATCH = 16
};

static int compare_ids(const void *a, const void *b) {
    return ((const hp_world_thread *)a)->thread.id - ((const hp_world_thread *)b)->thread.id;
}

static int compare_plain_ids(const void *a, const void *b) {
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool is_guarded(const hp_world *world, pid_t id) {
    return world->guarded.count &&
           bsearch(&id, world->guarded.items, world->guarded.count, sizeof id, compare_plain_ids);
}

/* Before the stop, this also finds out which threads run, and moves us off their processors. */
hp_error *hp_world_add_new_threads(hp_world *world, size_t known_alive) {
    HP_SCRATCH(scratch);
    hp_process *process = world->program->process;
    hp_thread_ids ids = {0};
    /* New threads come after the known ones. The list of kernel workers is made anew. */
    HP_TRY(hp_list_newer_threads(process, world->kernel_workers.count ? 0 : known_alive, &scratch,
                                 &ids));
    size_t known = world->threads.count;
    world->kernel_workers.count = 0;
    HP_EACH (id, &ids) {
        hp_world_thread entry = {.thread.id = *id};
        hp_world_thread *old =
            known ? bsearch(&entry, world->threads.items, known, sizeof entry, compare_ids) : NULL;
        /* The ID of a thread that is gone may have been used again. */
        if ((old && old->thread.phase != HP_THREAD_GONE) || is_guarded(world, *id) ||
            (*id == process->pid && process->main_thread_gone))
            continue;
        if (!world->started)
            hp_give_way();
        hp_task task = hp_read_task(process, *id);
        /* A task that has vanished is not waited for. It may have been a kernel worker. */
        if (!task.state)
            continue;
        if (task.is_kernel_worker) {
            HP_PUSH(world->arena, &world->kernel_workers, *id);
            continue;
        }
        entry.thread.was_running = world->started || task.processor >= 0;
        entry.is_asleep = task.state == 'S';
        if (!world->started && !world->sentries)
            hp_avoid_processor(process, task.processor);
        if (old)
            *old = entry;
        else
            HP_PUSH(world->arena, &world->threads, entry);
    }
    if (world->threads.count > known)
        HP_SORT(&world->threads, compare_ids);
    return NULL;
}

hp_verdict hp_world_judge(hp_world *world, const hp_thread *thread) {
    hp_verdict verdict;
    hp_check_stack(world->unwinder, thread, world->zones, &verdict);
    if (hp_is_blocked(&verdict)) {
        world->blocker = thread->id;
        world->blocker_sp = hp_sp(&thread->registers);
        world->verdict = verdict;
    }
    return verdict;
}

static void check(hp_world *world, hp_world_thread *entry) {
    hp_verdict verdict = hp_world_judge(world, &entry->thread);
    entry->is_checked = true;
    entry->is_blocked = hp_is_blocked(&verdict);
    entry->in_interior = verdict.in_interior || verdict.is_unknown;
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

/* Checks the threads from `*next` on for as long as they have stopped already. */
static hp_error *check_arrivals(hp_world *world, hp_world_thread **next,
                                const hp_world_thread *end) {
    for (; *next < end; ++*next) {
        hp_world_thread *entry = *next;
        HP_TRY(hp_thread_await(world->program->process, &entry->thread, 0));
        if (entry->thread.phase == HP_THREAD_STOPPING)
            break;
        if (entry->thread.phase == HP_THREAD_HELD && !entry->is_checked)
            check(world, entry);
    }
    return NULL;
}

static hp_error *stop_threads(hp_world *world, selection which, uint64_t deadline) {
    hp_process *process = world->program->process;
    pacing tempo = {0, hp_now()};
    hp_world_thread *unchecked = world->threads.items;
    if (!world->started)
        world->started = hp_now();
    HP_EACH (entry, &world->threads) {
        if (entry->is_checked || (entry->thread.was_running && which == IDLE_THREADS))
            continue;
        if (entry->thread.was_running)
            world->holds_running_threads = true;
        HP_TRY(hp_thread_interrupt(process, &entry->thread));
        if (!world->holds_running_threads)
            pace(world, &tempo);
        /* This takes no longer in all, and stops the later threads later. */
        if (world->crowd && hp_now() < deadline)
            HP_TRY(check_arrivals(world, &unchecked, entry));
    }
    HP_EACH (entry, &world->threads) {
        if (entry->is_checked || entry->thread.phase == HP_THREAD_FREE)
            continue;
        HP_TRY(hp_thread_await(process, &entry->thread, deadline));
        if (entry->thread.phase == HP_THREAD_STOPPING ||
            (hp_world_size(world) > 1 && hp_now() > deadline)) {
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

/* Held and guarded threads create no others, so it is enough to compare counts. Kernel workers come
 * and go meanwhile. One that was listed before the count and is still there after it was counted.
 */
static bool holds_every_thread(const hp_world *world) {
    const hp_process *process = world->program->process;
    size_t count = hp_count_threads(process);
    size_t workers = 0;
    HP_EACH (id, &world->kernel_workers)
        workers += hp_read_task(process, *id).is_kernel_worker;
    size_t checked = world->held + world->guarded.count;
    return checked && checked + workers == count;
}

hp_error *hp_world_stop_all(hp_world *world, uint64_t deadline) {
    const hp_process *process = world->program->process;
    for (size_t listed = 0;;) {
        HP_TRY(stop_threads(world, ALL_THREADS, deadline));
        HP_TRY(hp_process_check(process));
        bool is_complete = !world->late.id && holds_every_thread(world);
        /* If the reaper has collected a guarded thread, a new one may have made up the count. */
        bool is_miscounted = world->guarded.count && process->collected != world->collected_before;
        if (world->late.id || (is_complete && !is_miscounted))
            return NULL;
        if (hp_now() > deadline || is_miscounted) {
            world->late = (hp_thread){.id = process->pid};
            return NULL;
        }
        /* If the short list showed nothing new, the whole one is read. */
        bool was_fruitless = listed == world->threads.count;
        listed = world->threads.count;
        HP_TRY(hp_world_add_new_threads(world, was_fruitless ? 0 : world->guarded.count));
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

static hp_error *resume_held(hp_world *world, bool blocked) {
    HP_EACH (entry, &world->threads) {
        /* A thread that job control has stopped must stay stopped. */
        if (entry->is_blocked != blocked || entry->thread.phase != HP_THREAD_HELD ||
            entry->thread.is_job_stopped)
            continue;
        HP_TRY(unpark(world, &entry->thread));
        HP_TRY(hp_thread_resume(&entry->thread));
        entry->is_checked = false;
    }
    return NULL;
}

hp_error *hp_world_nudge(hp_world *world, uint64_t moment, uint64_t deadline) {
    HP_TRY(resume_held(world, true));
    hp_sleep(moment);
    return hp_world_stop_all(world, deadline);
}

hp_error *hp_world_resume_all(hp_world *world) {
    HP_TRY(resume_held(world, false));
    HP_TRY(resume_held(world, true));
    HP_EACH (entry, &world->threads)
        entry->thread.was_running = entry->thread.was_running || entry->is_blocked;
    world->holds_running_threads = true;
    /* A guarded thread that has woken goes on waiting, so for it the pause has not ended. */
    if (world->guarded.count)
        return NULL;
    world->first_stop = world->first_stop ? world->first_stop : world->started;
    world->pause = hp_now() - world->started;
    world->started += world->pause;
    return NULL;
}

/* When another thread's exec replaces the main thread, no wait ever reports on the old one. */
static bool may_yet_stop(const hp_process *process, const hp_thread *thread) {
    return thread->phase == HP_THREAD_STOPPING &&
           (thread->id != process->pid || hp_succeeded(hp_process_check(process)));
}

static void release_held(hp_world *world, bool running) {
    pacing tempo = {0, hp_now()};
    HP_EACH (entry, &world->threads) {
        if (entry->thread.was_running != running || entry->thread.phase == HP_THREAD_FREE)
            continue;
        hp_hold_renew(0);
        hp_thread_detach(world->program->process, &entry->thread, 0);
        if (!running)
            pace(world, &tempo);
    }
}

/* Polls the late threads, so that each is detached as soon as it stops. */
static void release_late(hp_world *world, uint64_t deadline) {
    hp_process *process = world->program->process;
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
}

void hp_world_release(hp_world *world, uint64_t deadline) {
    if (!world->started && !world->sentries)
        return;
    release_held(world, true);
    if (world->sentries)
        hp_sentries_thaw(world->sentries);
    release_held(world, false);
    uint64_t held_for = world->started ? hp_now() - world->started : 0;
    world->window = hp_now() - (world->first_stop ? world->first_stop : world->started);
    release_late(world, deadline);
    held_for = hp_max(held_for, world->pause);
    world->pause = hp_max(held_for, world->sentries ? hp_sentries_end(world->sentries) : 0);
    hp_hold_end();
    hp_debug("held %zu of %zu threads for %.3f ms; %zu were in the way", world->held,
             hp_world_size(world), (double)held_for / (double)HP_MS, world->blocked);
    if (world->sentries)
        hp_debug("guarded %zu sleeping threads; no thread was held for more than %.3f ms",
                 world->guarded.count, (double)world->pause / (double)HP_MS);
    if (world->kernel_workers.count)
        hp_debug("left %zu kernel workers (io_uring, vhost) running", world->kernel_workers.count);
}

static const char *describe_crowd(const hp_world *world) {
    hp_arena *arena = world->program->arena;
    if (world->parking_danger)
        return hp_format(arena, "\nNew calls could not be made to wait, because %s.",
                         world->parking_danger);
    return world->blocked < 2 ? ""
                              : hp_format(arena,
                                          "\n%zu threads were in the way. All must leave in one "
                                          "stop, so a longer --max-pause may help.",
                                          world->blocked);
}

hp_error *hp_world_obstacle(const hp_world *world) {
    hp_program *program = world->program;
    const hp_verdict *verdict = &world->verdict;
    if (!world->blocker && world->late.phase == HP_THREAD_STOPPING)
        return hp_thread_would_not_stop(program->process, &world->late);
    if (!world->blocker)
        return hp_fail(HOTPATCH_BUSY, "its %zu threads could not all be stopped within --max-pause",
                       hp_world_size(world));
    hp_function function;
    uint64_t start = verdict->obstacle;
    if (hp_function_at(program, verdict->in_function, &function))
        start = function.range.start;
    const char *what = verdict->obstacle ? hp_format(program->arena, "%s stayed in use",
                                                     hp_describe(program, start))
                                         : "a stack could be neither unwound nor searched";
    return hp_fail(HOTPATCH_BUSY, "%s\nthread %d (%s): %s%s", what, world->blocker,
                   hp_thread_name(program->process, world->blocker),
                   hp_verdict_text(program, verdict), describe_crowd(world));
}
