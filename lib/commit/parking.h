/* A thread that is nearly always in a function is never caught outside it. So gates go in first,
 * still leading to the old code, and park each new call until the running ones have returned. */
#pragma once

#include "commit/transition.h"
#include "commit/world.h"

/* The number of moves that put the gates in. They come first. */
size_t hp_count_gate_moves(const hp_transition *transition);
/* Has the gates park their threads, or stop doing so. A parked thread notices only once it has been
 * stopped, or after 100 ms. */
hp_error *hp_set_parking(hp_session *session, const hp_transition *transition, bool is_on);

/* Whether many threads are in the way, and most of those are in a system call. */
bool hp_crowd_sleeps(const hp_world *world);

/* Why the futex call in a gate could be fatal to some thread, or NULL. Every thread counts: each
 * may have a filter of its own, and if we die they all run on while the gates still park. */
const char *hp_parking_danger(hp_world *world);
/* The same for one held thread. A sleeper is asked before it is guarded. */
void hp_note_parking_danger(hp_world *world, hp_thread *thread);
