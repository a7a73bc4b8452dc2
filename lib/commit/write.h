/* Carrying out a transition's moves: from outside while every thread is held, or from inside. */
#pragma once

#include "commit/transition.h"
#include "commit/world.h"

/* Has the kernel copy the pages now, so that a lack of memory shows early and costs no pause. */
hp_error *hp_touch_pages(hp_session *session, const hp_transition *transition);
/* Notes in the records what the program's own variables hold at this moment. */
hp_error *hp_adopt_variables(hp_session *session, hp_transition *transition);

/* Checks, writes and reads back the moves from `first` up to `end`. On a failure it takes back all
 * moves before that one. */
hp_error *hp_write_stopped(hp_session *session, hp_world *world, hp_transition *transition,
                           size_t first, size_t end);

/* A borrowed thread makes all moves while the others run. Where that turns out not to work,
 * `why_stop` is set, and what was done so far is a state that a transition can go on from. */
hp_error *hp_write_live(hp_session *session, hp_transition *transition);
/* The same for some moves, on a thread that is held. `result` is the writer's. */
hp_error *hp_write_from_inside(hp_session *session, hp_thread *thread, const hp_move *moves,
                               size_t count, int64_t *result);
