/* Matches things that a compiler numbers, such as lambdas, by their place in the source. */
#pragma once

#include "client/builder/source/lines.h"

typedef struct hp_numbered hp_numbered;

struct hp_numbered {
    const char *name;
    const char *group;  /* only members of one group can match: the name without its number */
    const char *file;   /* without its directory */
    uint64_t line;      /* under the old numbering */
    uint64_t number;    /* gives the order within a line */
    const void *detail; /* the caller's */

    uint64_t true_line; /* if known; it tells an added line from an old one of the same number */

    const hp_numbered *match;
    bool rests_on_order; /* it shares its number with an added line, so only `number` decided */
    bool is_ambiguous;   /* an old one that has several candidates */
};

typedef HP_VECTOR(hp_numbered) hp_numbered_list;

/* Sorts both lists, and sets `match` on either side. One on an unchanged line matches what is on
 * that line. Those that a hunk removes match those that it adds, if their counts agree. */
void hp_match_places(const hp_edits *edits, hp_numbered_list *old, hp_numbered_list *new);

/* The old numbering of a line of the new source. */
uint64_t hp_old_line(const hp_edits *edits, const char *file, uint64_t true_line);
bool hp_line_is_removed(const hp_edits *edits, const char *file, uint64_t line);
/* Whether an added line has this number. An unchanged one may have it too. */
bool hp_line_is_added(const hp_edits *edits, const char *file, uint64_t line);
