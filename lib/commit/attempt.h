/* Stops the process again and again, until one stop finds a safe point. */
#pragma once

#include "commit/session.h"

typedef hp_error *hp_stopped_action(hp_session *session, void *context);

/* Stops all threads at a moment when none is in `off_stack`, and runs the action while they are
 * held. Either may be NULL. It changes no site, and gives up at the session's deadline. */
hp_error *hp_while_stopped(hp_session *session, const hp_ranges *off_stack,
                           hp_stopped_action *action, void *context);
