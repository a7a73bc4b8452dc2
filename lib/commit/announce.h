/* Letting debuggers name a patch's functions and unwind through them. */
#pragma once

#include "commit/session.h"

/* Where that cannot be arranged the patch does without, perhaps with a notice. */
hp_error *hp_announce_to_debuggers(hp_session *session, hp_record *record);
