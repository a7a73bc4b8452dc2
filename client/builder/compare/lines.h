/* A diff shifts the lines below it, and with them every __LINE__. Compiling the new source under
 * the old numbers leaves only the differences that matter. */
#pragma once

#include "client/builder/compare/diff.h"

const char *hp_next_line(const char *text);
/* `origins` holds, for each line of the new text, its number in the old, or 0 if it is new. */
void hp_keep_line_numbers(const char *new_text, const hp_addresses *origins, hp_buffer *numbered);
hp_error *hp_list_edits(hp_arena *arena, const char *file, const char *old_text,
                        const hp_addresses *origins, hp_edited_lines *edits);
/* For two outputs of the preprocessor. False if the numbering has altered more than numbers, as a
 * directive within a raw string would. */
bool hp_differ_in_numbers_only(const char *a, const char *b);
