/* The units of the target that two builds compiled differently. */
#pragma once

#include "client/builder/compare/diff.h"
#include "client/builder/workspace/records.h"

typedef struct {
    const char *name;
    const compilation *before, *after; /* one may be NULL */
} changed_unit;

typedef struct {
    workspace *space;
    build_records before, after;
    hp_strings touched;   /* the files that the diffs change */
    hp_strings interface; /* as in hp_diff */
    HP_VECTOR(changed_unit) units;
} changes;

hp_error *changes_find(changes *all);
hp_error *changes_check_stale_objects(const changes *all);
/* Compiles the changed units again, with a section for each function and with debug information.
 * The second build must be on the stage. */
hp_error *changes_recompile(const changes *all, hp_diff *diff);
/* Recompiles and compares, as often as the comparison asks for. It may add unchanged units. */
hp_error *changes_compare(changes *all, hp_diff *diff);
