/* Patches that were written by hand stack, and the newest takes effect. One that lies beneath
 * another is still applied and intact, but its fix may not be in force. */
#pragma once

#include "commit/layers.h"
#include "commit/session.h"

/* The layer of a later patch that takes all effect from one of the record's sites, or NULL. */
const hp_layer *hp_find_cover(const hp_layers *layers, const hp_record *record);
/* Gives a notice for each covered patch. With a name, only where either patch has that name. */
hp_error *hp_note_covered(hp_session *session, const char *name);
