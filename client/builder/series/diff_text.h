/* The text of one diff: its header, and the damage that patch(1) would pass over. */
#pragma once

#include "base/buffer.h"
#include "client/builder/support/strings.h"

#define WORD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* `description` stays as it is if the header has none. `cves` is sorted. */
hp_error *diff_read_header(hp_arena *arena, const char *name, const char *text,
                           const char **description, hp_strings *cves);
hp_error *diff_check(hp_arena *arena, const char *name, const hp_buffer *diff);
/* Whether any line begins a hunk, in whichever format. */
bool diff_has_changes(const char *text);
/* The line that follows a unified hunk, by the counts in its @@ line. */
const char *diff_end_of_hunk(const char *hunk);
/* The first group of the pattern's first match, or NULL. Moves `text` past the match. */
const char *find_match(hp_arena *arena, const char *pattern, const char **text);
