/* Between the plan and the commit, the process may put other code in a site's place: it swaps a
 * library, or its JIT compiler reuses the memory. The site's own few bytes may well stay the same,
 * so more than those is checked before the write. */
#pragma once

#include "commit/session.h"

typedef struct {
    hp_range range;
    uint8_t *bytes;
} hp_watched;

/* Copies of the generated code that a change concerns. */
typedef HP_VECTOR(hp_watched) hp_watch;

/* Call it while the threads run. Checks the generated code, and copies it. */
hp_error *hp_watch_begin(hp_session *session, hp_arena *arena, hp_watch *watch);
/* Call it just before any write to a site, with all threads held unless the transition has no
 * why_stop. Identifies the libraries again, gives a cookie to those that have none, and compares
 * the generated code with its copies. */
hp_error *hp_watch_check(hp_session *session, const hp_watch *watch);

/* Flags the libraries that have gone since the records were read. */
hp_error *hp_recheck_libraries(hp_session *session);
/* Fails if a patch that is being applied relies on a library that is flagged so. */
hp_error *hp_require_libraries(const hp_session *session);
