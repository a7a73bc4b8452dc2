/* Carrying out a transition's moves: from outside while every thread is held, or from inside. */
#pragma once

#include "commit/transition.h"
#include "commit/world.h"

const char *hp_place_of_move(const hp_move *move);
/* Tells the debug log that these moves were made, and how. */
void hp_log_moves(const hp_move *moves, size_t count, const char *how);

/* Triggers copy-on-write for the sites' pages now, so that a lack of memory shows before any
 * change, and the copying does not lengthen the pause. */
hp_error *hp_touch_pages(hp_session *session, const hp_transition *transition);
/* Notes in the records what the program's own variables hold at this moment. */
hp_error *hp_adopt_variables(hp_session *session, hp_transition *transition);

/* Checks, writes and reads back the moves from `first` up to `end`. On a failure it takes back all
 * moves before that one. */
hp_error *hp_write_stopped(hp_session *session, hp_world *world, hp_transition *transition,
                           size_t first, size_t end);

/* A borrowed thread makes all moves while the others run. If that turns out not to work, it
 * sets `why_stop`, and a new transition can go on from the moves that were made. */
hp_error *hp_write_live(hp_session *session, hp_transition *transition);
/* Makes some moves on a thread that is already held. `result` is as for hp_emit_writer_stub. */
hp_error *hp_write_from_inside(hp_session *session, hp_thread *thread, const hp_move *moves,
                               size_t count, int64_t *result);
/* Reads what hp_write_from_inside needs and is too slow to read while a thread is held. */
hp_error *hp_prepare_to_write_inside(hp_process *process);
