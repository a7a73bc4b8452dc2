/* Letting exceptions, cancellation and backtraces pass through a patch's frames. */
#pragma once

#include "commit/session.h"

/* Refuses a patch that an exception could reach, if no unwinder can be told about it. */
hp_error *hp_check_unwinding(hp_session *session, const hp_record *record);
/* Tells every unwinder about a loaded patch. No code of the target's runs for it. */
hp_error *hp_connect_unwinders(hp_session *session, const hp_record *record);
/* Restores the code of a static program once no patch's code can run any more. */
hp_error *hp_disconnect_unwinders(hp_session *session);
