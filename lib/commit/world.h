/* Stopping all threads of a process, and waiting until none of them is in a zone. */
#pragma once

#include "trace/sentries.h"
#include "unwind/stack.h"

enum {
    HP_CROWD = 8 /* so many threads are not all out of a function by chance */
};

typedef struct {
    hp_thread thread;
    bool is_checked; /* its stack has been searched since it last ran */
    bool is_blocked, in_interior;
    bool is_asleep; /* at our last look, and no sentry has had it since */
    hp_post *post;  /* the last try at guarding it, or NULL */
} hp_world_thread;

typedef struct {
    hp_program *program;
    hp_unwinder *unwinder;
    const hp_zones *zones;
    hp_arena *arena;
    HP_VECTOR(hp_world_thread) threads; /* sorted by ID */
    hp_thread_ids guarded;              /* sorted; these have been taken off `threads` */
    hp_thread_ids kernel_workers;       /* these are left running */
    size_t held, blocked, in_interiors; /* counts of threads */
    hp_thread late;                     /* one that did not stop in time; else its ID is 0 */
    pid_t blocker;                      /* the last thread that was found in a zone */
    uint64_t blocker_sp;
    hp_verdict verdict;        /* on the blocker */
    hp_sentries *sentries;     /* NULL unless there were sleepers to guard */
    uint64_t collected_before; /* the process's count of that name */
    uint64_t first_stop;       /* when a thread was first asked to stop, to be guarded or held */
    uint64_t started;          /* when the first was asked that is to be held */
    size_t crowd;              /* sleepers in a zone, if most in the last round were; else 0 */
    bool is_restless;          /* its threads wake too often to be guarded */
    bool holds_running_threads;
    bool may_park; /* in this stop; the caller sets it */
    bool is_dispatch_unknown;
    const char *parking_danger; /* or NULL */
    uint64_t pause;  /* the longest that a thread which may have wanted to run was held */
    uint64_t window; /* from the first stop to the last release */
} hp_world;

static inline size_t hp_world_size(const hp_world *world) {
    return world->threads.count + world->guarded.count;
}

/* Lists the threads, and notes which are running and how often they wake. Stops none. */
hp_error *hp_world_list_threads(hp_world *world);
/* Adds the threads that are not on the list yet. So many listed ones are sure to be alive. */
hp_error *hp_world_add_new_threads(hp_world *world, size_t known_alive);
/* Checks and guards as many sleeping threads as it can, and then freezes their sentries. A thread
 * that takes longer than `patience` to stop becomes `late`. */
hp_error *hp_world_guard_sleepers(hp_world *world, uint64_t patience);
/* Searches a held thread's stack. If it is in a zone, it becomes the `blocker`. */
hp_verdict hp_world_judge(hp_world *world, const hp_thread *thread);
/* Stops and checks the threads that were idle; the others still run. */
hp_error *hp_world_stop_idle(hp_world *world, uint64_t deadline);
/* Afterwards every thread is checked, and held or guarded, unless `late` is set. */
hp_error *hp_world_stop_all(hp_world *world, uint64_t deadline);
/* Lets the blocked threads run for `moment` nanoseconds, then stops and checks them again. */
hp_error *hp_world_nudge(hp_world *world, uint64_t moment, uint64_t deadline);
/* Lets all held threads run, still traced. hp_world_stop_all holds and checks them again. */
hp_error *hp_world_resume_all(hp_world *world);
/* Releases the running threads first. A late thread is waited for until the deadline. */
void hp_world_release(hp_world *world, uint64_t deadline);
/* What stood in the way, with the thread's backtrace. Call it after the release. */
hp_error *hp_world_obstacle(const hp_world *world);
