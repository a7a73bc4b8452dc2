/* A runtime may put other code in a site's place between the plan and the commit, and the few bytes
 * of the site may well be the same. */
#pragma once

#include "commit/session.h"

typedef struct {
    hp_range range;
    uint8_t *bytes;
} hp_watched;

typedef HP_VECTOR(hp_watched) hp_watch;

/* While the threads run: checks the generated code that the change concerns, and keeps a copy. */
hp_error *hp_watch_begin(hp_session *session, hp_arena *arena, hp_watch *watch);
/* Just before the writes. It is quick unless the code has changed. */
hp_error *hp_watch_check(hp_session *session, const hp_watch *watch);
