/* Puts a planned patch into the target, where nothing reaches it yet. */
#pragma once

#include "commit/session.h"
#include "patch/plan/plan.h"

/* The plan must have its addresses, and be in the session (hp_enlist). If the process maps
 * something at those addresses first, the plan is given others. */
hp_error *hp_load_patch(hp_session *session, hp_plan *plan);
/* Makes the plan's record the session's newest, in place of any whose memory it reuses. */
hp_error *hp_enlist(hp_session *session, const hp_plan *plan);
