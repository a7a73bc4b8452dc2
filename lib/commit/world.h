/* Stopping all threads of a process, and waiting until none of them is in a zone. */
#pragma once

#include "unwind/stack.h"

typedef struct {
    hp_thread thread;
    bool is_checked; /* its stack has been searched since it last ran */
    bool is_blocked, in_interior;
} hp_world_thread;

typedef struct {
    hp_program *program;
    hp_unwinder *unwinder;
    const hp_zones *zones;
    hp_arena *arena;
    HP_VECTOR(hp_world_thread) threads; /* sorted by ID */
    hp_thread_ids kernel_workers;       /* these are left running */
    size_t held, blocked, in_interiors; /* counts of threads */
    hp_thread late;                     /* one that did not stop in time; else its ID is 0 */
    pid_t blocker;                      /* the last thread that was found in a zone */
    uint64_t blocker_sp;
    hp_verdict verdict;       /* on the blocker */
    uint64_t started;         /* when the first thread was asked to stop */
    uint64_t running_stopped; /* when the first running thread was */
    uint64_t pause;           /* for how long running threads were held */
    uint64_t window;          /* for how long any thread was */
} hp_world;

/* Lists the threads and notes which are running. Stops none. */
hp_error *hp_world_list_threads(hp_world *world);
/* Stops and checks the threads that were idle; the others still run. */
hp_error *hp_world_stop_idle(hp_world *world, uint64_t deadline);
/* Afterwards every thread is held and checked, unless `late` is set. */
hp_error *hp_world_stop_all(hp_world *world, uint64_t deadline);
/* Lets the blocked threads run for `moment` nanoseconds, then stops and checks them again. */
hp_error *hp_world_nudge(hp_world *world, uint64_t moment, uint64_t deadline);
/* Releases the running threads first. A late thread is waited for until the deadline. */
void hp_world_release(hp_world *world, uint64_t deadline);
/* What stood in the way, with the thread's backtrace. Call it after the release. */
hp_error *hp_world_obstacle(const hp_world *world);
