/* Letting debuggers name a patch's functions and unwind through them. */
#pragma once

#include "commit/session.h"

/* Not every process can be told. The patch is applied all the same, perhaps with a notice. */
hp_error *hp_announce_to_debuggers(hp_session *session, hp_record *record);
