/* The lines in which two versions of a file differ, as diff(1) finds them. */
#pragma once

#include "client/builder/builder.h"

/* Adjacent lines that are removed, added or both. */
typedef struct {
    uint64_t old_line; /* the first that is removed, or the one before which lines are added */
    uint64_t removed;
    const char *old_text, *new_text;
} edit_run;

typedef HP_VECTOR(edit_run) edit_runs;

/* For each line of `new`, its number in `old`, or 0. */
hp_error *edits_find_origins(const builder *run, const hp_buffer *old, const hp_buffer *new,
                             hp_addresses *origins);
hp_error *edits_find_runs(const builder *run, const hp_buffer *old, const hp_buffer *new,
                          edit_runs *runs);
/* A line's number in the target's source. One that an earlier fix has added takes that of the line
 * before it. `origins` is NULL if the file is as it was. */
uint64_t edits_original_line(const hp_addresses *origins, uint64_t line);
