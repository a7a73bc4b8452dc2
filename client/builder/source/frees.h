/* Finds where code frees what it reaches through a member or a global, and on what conditions.
 * A fix that frees more than before is wrong for objects that were made under the old rules. */
#pragma once

#include "client/builder/source/tokens.h"

typedef struct {
    const char *text;  /* without parentheses, and with $ for the owning object */
    const char *names; /* only the identifiers of that */
    bool is_negated;   /* the free is reached if it is false: in an else, or after an early exit */
    bool is_case;      /* the text is the labels of a switch, as in "case1:case2:" */
} hp_free_condition;

typedef enum {
    HP_FREES,
    HP_RESIZES,  /* fixes often reword the checks around this, so only a new one counts */
    HP_CLEARS_UP /* frees a parameter or an object's parts, so only a dropped condition counts */
} hp_free_kind;

typedef struct {
    const char *path;  /* "$->name", or a global */
    const char *owner; /* the type of $, or "" */
    const char *shown; /* as the source has it: "user->name" */
    const char *function;
    const char *deallocator; /* if it is one of the language's or the C library's, or NULL */
    hp_free_kind kind;
    HP_VECTOR(hp_free_condition) conditions;
} hp_free_site;

typedef HP_VECTOR(hp_free_site) hp_free_sites;

/* Adds the source's sites. They do not point into it. */
hp_error *hp_list_frees(hp_arena *arena, const hp_source *source, hp_free_sites *sites);
/* Adds a warning for each new site that frees what no old one would have, and for each member that
 * is no longer freed. Sorts both lists. */
hp_error *hp_compare_frees(hp_arena *arena, hp_free_sites *old, hp_free_sites *new,
                           hp_strings *warnings);
