/* Guards the sleeping threads before a stop, so that the stop needs to hold only the others. */
#include "commit/world.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/parking.h"
#include "process/scheduling.h"
#include "trace/reaper.h"

enum {
    FEW_SLEEPERS = 4, /* to hold so many takes no longer than another round would */
    SAMPLE = 64,
    FEWEST_TO_SAMPLE = 4 * SAMPLE
};

typedef HP_VECTOR(hp_post) posts;

/* A round of guarding takes about three times as long as the listing. If over a quarter of the
 * threads wake during the listing, then they wake faster than the rounds could guard them. */
hp_error *hp_world_list_threads(hp_world *world) {
    HP_SCRATCH(scratch);
    hp_process *process = world->program->process;
    hp_thread_ids ids = {0};
    uint64_t sleeps[SAMPLE];
    size_t woken = 0;
    HP_TRY(hp_reaper_start(world->arena, process));
    if (hp_count_threads(process) >= FEWEST_TO_SAMPLE)
        HP_TRY(hp_list_threads(process, &scratch, &ids));
    size_t sampled = hp_min(ids.count, SAMPLE);
    for (size_t i = 0; i < sampled; i++) {
        hp_give_way();
        sleeps[i] = hp_thread_sleep_count(process, ids.items[i * ids.count / sampled]);
    }
    HP_TRY(hp_world_add_new_threads(world, 0));
    for (size_t i = 0; i < sampled; i++) {
        hp_give_way();
        woken += sleeps[i] != hp_thread_sleep_count(process, ids.items[i * ids.count / sampled]);
    }
    world->is_restless = woken > SAMPLE / 4;
    if (world->is_restless)
        hp_debug("%zu of %zu sampled threads have woken, too many to guard any", woken, sampled);
    return NULL;
}

static bool is_clear_of_zones(void *context, hp_thread *thread) {
    hp_world *world = context;
    if (world->may_park)
        hp_note_parking_danger(world, thread);
    hp_verdict verdict = hp_world_judge(world, thread);
    world->crowd += hp_is_blocked(&verdict);
    return !hp_is_blocked(&verdict);
}

static hp_guard_state state_of(const hp_world_thread *entry) {
    return entry->post ? entry->post->state : HP_UNGUARDED;
}

/* The main thread is left out. While it is traced, the kernel queues signals that the process
 * ignores, and those would interrupt other threads' calls. */
static bool is_candidate(const hp_world *world, const hp_world_thread *entry) {
    return entry->is_asleep && entry->thread.id != world->program->process->pid;
}

static hp_error *choose_posts(hp_world *world, posts *chosen) {
    size_t count = 0;
    HP_EACH (entry, &world->threads)
        count += is_candidate(world, entry);
    HP_NEW(world->arena, chosen->items, count + 1);
    HP_EACH (entry, &world->threads) {
        if (!is_candidate(world, entry))
            continue;
        entry->post = &chosen->items[chosen->count++];
        entry->post->id = entry->thread.id;
        entry->is_asleep = false;
    }
    return NULL;
}

/* Finds out which of the unguarded threads sleep now, and which threads are new. */
static hp_error *look_again(hp_world *world) {
    size_t guarded = 0;
    HP_EACH (entry, &world->threads) {
        hp_guard_state state = state_of(entry);
        guarded += state == HP_GUARDED;
        if (state != HP_UNGUARDED || entry->thread.phase == HP_THREAD_GONE)
            continue;
        hp_give_way();
        hp_task task = hp_read_task(world->program->process, entry->thread.id);
        entry->is_asleep = task.state == 'S' && !task.is_kernel_worker;
        entry->thread.was_running = task.state == 'R';
        if (!task.state)
            entry->thread.phase = HP_THREAD_GONE;
    }
    return hp_world_add_new_threads(world, guarded);
}

/* Each round guards the threads that have woken during the one before, for as long as those get
 * fewer. */
static hp_error *guard_in_rounds(hp_world *world, uint64_t patience) {
    for (size_t earlier = SIZE_MAX;;) {
        posts chosen = {0};
        HP_TRY(choose_posts(world, &chosen));
        if (chosen.count <= FEW_SLEEPERS || chosen.count > earlier / 4 * 3)
            return NULL;
        if (!world->sentries)
            HP_TRY(hp_sentries_new(world->arena, world->program->process, is_clear_of_zones, world,
                                   &world->sentries));
        if (!world->sentries)
            return NULL;
        world->first_stop = world->first_stop ? world->first_stop : hp_now();
        hp_debug("checking %zu sleeping threads, a few at a time", chosen.count);
        world->crowd = 0;
        HP_TRY(
            hp_sentries_guard(world->sentries, chosen.items, chosen.count, patience, &world->late));
        if (world->late.id || world->crowd < hp_max(HP_CROWD, chosen.count / 2)) {
            world->crowd = 0;
            world->blocker = 0;
        }
        if (world->late.id)
            return NULL;
        earlier = chosen.count;
        HP_TRY(look_again(world));
    }
}

hp_error *hp_world_guard_sleepers(hp_world *world, uint64_t patience) {
    world->collected_before = world->program->process->collected;
    if (!world->is_restless)
        HP_TRY(guard_in_rounds(world, patience));
    /* A crowd sleeps only briefly, so it is in as much of a hurry as threads that run. */
    world->holds_running_threads = world->crowd;
    if (!world->sentries || world->late.id)
        return NULL;
    size_t unguarded = 0;
    HP_NEW(world->arena, world->guarded.items, world->threads.count);
    hp_sentries_freeze(world->sentries);
    HP_EACH (entry, &world->threads) {
        if (state_of(entry) == HP_GUARDED)
            world->guarded.items[world->guarded.count++] = entry->thread.id;
        else
            world->threads.items[unguarded++] = *entry;
    }
    world->threads.count = unguarded;
    return NULL;
}
