/* Turns records and transitions into the reports of <hotpatch/hotpatch.h>. */
#pragma once

#include "commit/transition.h"

/* Fills the session's report with the sites that the transition changes. */
hp_error *hp_report_changes(hp_session *session, const hp_transition *transition, bool stopped);
/* The patches that are on, each compared with the target. */
hp_error *hp_report_patches(hp_session *session, const hotpatch_patch **patches);
hp_error *hp_report_patch(hp_session *session, const hp_layers *layers, const hp_record *record,
                          hotpatch_patch *patch);
