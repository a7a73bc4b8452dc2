/* A diff that adds a use of __COUNTER__ changes all later ones, and a diff that adds a line may
 * change __LINE__. Names that macros make from them are restored in the preprocessed text, so that
 * everything else can match by name. Numbers that the process may have stored must stay. */
#pragma once

#include "client/builder/source/lines.h"
#include "client/builder/source/tokens.h"

/* What __COUNTER__ and __LINE__ are defined as in a probe. */
#define HP_PROBE_STEM "91827364"
#define HP_COUNTER_PROBE HP_PROBE_STEM "5"
#define HP_LINE_PROBE HP_PROBE_STEM "6"

typedef struct {
    const hp_edits *edits;
    bool has_old_line_numbers; /* `new` has them */
    hp_source old, new;
    hp_source probe; /* the new source under its old line numbers, with those definitions */
} hp_counted_unit;

/* `renamed` gets the new text with the old names, and stays empty if it has those already. Refuses
 * if the names cannot be matched. */
hp_error *hp_keep_counted_names(const hp_counted_unit *unit, hp_buffer *renamed);
/* Refuses if a value of __COUNTER__ changes on an unchanged line, or if a function that numbers its
 * case labels by either macro gets other labels. */
hp_error *hp_check_counted_values(const hp_counted_unit *unit);
