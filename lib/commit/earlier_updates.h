/* What an update leaves in a process, its variables, objects and the work of its constructors,
 * outlasts its patch. So these look at patches that have been reverted or replaced too. */
#pragma once

#include "commit/session.h"
#include "patch/request/bundle.h"

/* Refuses a patch that does not fit what such an update has left. The records' `is_wanted` must be
 * settled, since an update that stays in force loses nothing. */
hp_error *hp_check_earlier_updates(const hp_session *session, const hp_request *request);
/* Whether another update of the same build has run the constructors that this one adds. */
bool hp_inherits_constructors(const hp_session *session, const hp_request *request);
