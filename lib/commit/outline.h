/* What a patch says about itself, in the form that callers get: from its file, or from its record.
 * Nothing here reads the target. */
#pragma once

#include "patch/record/record.h"
#include "patch/request/bundle.h"

hp_error *hp_outline_request(hp_arena *arena, const hp_request *request, hotpatch_patch *patch);
/* With several modules, it lists them in `modules`, and sums them up in the other fields. */
hp_error *hp_outline_bundle(hp_arena *arena, const hp_bundle *bundle, hotpatch_patch *patch);
hp_error *hp_outline_record(hp_arena *arena, const hp_record *record, hotpatch_patch *patch);
hotpatch_site hp_outline_site(const hp_site *site);
/* The text of the record's first fact of this kind, or NULL. */
const char *hp_fact_text(const hp_record *record, hp_fact_kind kind);
