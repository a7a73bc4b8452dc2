/* Takes a snapshot of a session's target, and hands it to the pure functions of moves.h. */
#pragma once

#include "commit/moves.h"
#include "commit/session.h"

/* Fails if a library that a patch being applied relies on has gone. */
hp_error *hp_plan_transition(hp_session *session, hp_transition *transition);
/* Sets is_wanted as hp_compute_settlement does. The switches must have been read just now. */
hp_error *hp_plan_settlement(hp_session *session);
/* The mapped sites of all patches that are on or involved, sorted. Their bytes are not read. */
hp_error *hp_collect_layers(hp_session *session, hp_arena *arena, hp_layers *layers);
