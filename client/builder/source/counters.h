/* A macro that makes names from __COUNTER__ gives other names to all its later uses when a diff
 * adds one. Restoring the old names in the preprocessed text lets everything else match by name. */
#pragma once

#include "client/builder/source/lines.h"
#include "client/builder/source/tokens.h"

/* What __COUNTER__ is defined as in a probe. */
#define HP_COUNTER_PROBE "918273645"

/* A quick test. False if both texts have the same names with digits, on the same lines. */
bool hp_may_renumber_names(const hp_source *old, const hp_source *new);
/* `edits` is NULL if the new text lacks the old line numbers; names are then matched in order.
 * `probe` is the new source, preprocessed with that definition. `renamed` gets the new text with
 * the old names, and stays empty if it has those already. Refuses if the names cannot be matched.
 */
hp_error *hp_keep_counted_names(const hp_edits *edits, const hp_source *old, const hp_source *new,
                                const hp_source *probe, hp_buffer *renamed);
