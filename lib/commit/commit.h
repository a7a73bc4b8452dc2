/* Getting from the patches that are on to those that are wanted, whatever happens on the way. */
#pragma once

#include "commit/transition.h"

/* On failure the process is as it was, or the message says that it is not. */
hp_error *hp_commit(hp_session *session);
/* Finishes or undoes whatever an earlier request left half done. */
hp_error *hp_settle(hp_session *session);

/* Tries for a safe point until the session's deadline, makes the moves there, and clears
 * away the stubs that dead tracers left. */
hp_error *hp_attempt_until_done(hp_session *session, hp_purpose purpose);
