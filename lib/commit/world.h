/* Holding all of a process's threads, and getting them out of the zones. */
#pragma once

#include "unwind/stack.h"

typedef struct {
    hp_thread thread;
    bool is_checked;
    bool is_blocked, in_interior;
} hp_member;

typedef struct {
    hp_program *program;
    hp_unwinder *unwinder;
    const hp_zones *zones;
    hp_arena *arena;
    HP_VECTOR(hp_member) members; /* sorted by ID */
    size_t held, blocked, in_interiors;
    hp_thread late; /* one that did not stop in time; else its ID is 0 */
    pid_t blocker;  /* the last that was found in a zone */
    uint64_t blocker_sp;
    hp_verdict verdict; /* on it */
    uint64_t started, running_stopped, pause, window;
} hp_world;

/* Lists the threads and notes which are running. Stops none. */
hp_error *hp_world_survey(hp_world *world);
/* Stops and checks the threads that were idle; the others still run. */
hp_error *hp_world_stop_idle(hp_world *world, uint64_t deadline);
/* Afterwards every thread is held and checked, unless `late` says otherwise. */
hp_error *hp_world_stop_all(hp_world *world, uint64_t deadline);
/* Lets the blocked threads run for a moment, then stops and checks them again. */
hp_error *hp_world_nudge(hp_world *world, uint64_t moment, uint64_t deadline);
/* Running threads first. A late thread is waited for until the deadline. */
void hp_world_release(hp_world *world, uint64_t deadline);
/* What stood in the way, with the thread's backtrace. Call it after the release. */
hp_error *hp_world_obstacle(const hp_world *world);
