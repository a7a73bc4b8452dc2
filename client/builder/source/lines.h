/* A diff shifts the lines below it, and with them every __LINE__. Compiling the new source under
 * the old numbers leaves only the differences that matter. */
#pragma once

#include "base/buffer.h"
#include "client/builder/support/strings.h"

/* A line of the old source that the diff changes, or after which it adds lines. */
typedef struct {
    const char *file; /* without its directory */
    uint64_t line;
    uint64_t earliest; /* a function that begins before this line has ended before the edit */
} hp_edited_line;

/* A run of lines that the diff replaces. Under the old numbering its new lines count on from
 * `first`, so they may share their numbers with unchanged lines that follow. */
typedef struct {
    const char *file; /* without its directory */
    uint64_t first, removed, added;
    const char *old_text, *new_text; /* from its first line on */
} hp_hunk;

typedef struct {
    const char *path; /* relative to the tree */
    uint64_t line;    /* its true number */
    const char *text;
} hp_added_line;

typedef struct {
    HP_VECTOR(hp_edited_line) lines;
    HP_VECTOR(hp_hunk) hunks;
    HP_VECTOR(hp_added_line) added;
} hp_edits;

/* `origins` holds, for each line of the new text, its number in the old, or 0 if it is new. */
void hp_keep_line_numbers(const char *new_text, const hp_addresses *origins, hp_buffer *numbered);
const char *hp_skip_lines(const char *text, uint64_t count);
/* The edits point into both texts. */
hp_error *hp_list_edits(hp_arena *arena, const char *path, const char *old_text,
                        const char *new_text, const hp_addresses *origins, hp_edits *edits);
/* Compares two outputs of the preprocessor. False if the #line directives have altered more than
 * numbers, as one within a raw string would. */
bool hp_differ_in_numbers_only(const char *a, const char *b);
