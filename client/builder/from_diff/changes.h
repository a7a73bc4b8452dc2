/* The units of the target that two builds compiled differently. */
#pragma once

#include "client/builder/compare/diff.h"
#include "client/builder/from_diff/inputs.h"

typedef struct {
    const char *name;
    const compilation *before, *after; /* one may be NULL */
} changed_unit;

typedef HP_VECTOR(changed_unit) changed_units;

/* How a comparison's refusal begins if it has found nothing to patch. */
#define NO_CODE "the diff changes no code of the target"

typedef struct {
    workspace *space;
    build_records before, after;
    hp_strings touched;   /* the files that the diffs change */
    hp_strings interface; /* as in hp_diff */
    changed_units units;
    bool needs_linked_files;   /* some of those cannot be compared as objects */
    const unit_inputs *inputs; /* of the second build */
} changes;

/* Leaves `units` empty if every unit compiles as before. */
hp_error *changes_find(changes *all);
/* Whether any unit of the second build, in the target or not, compiles to other code. */
hp_error *changes_alter_unit(const changes *all, const compilation *unit, bool *is_altered);
hp_error *changes_check_stale_objects(const changes *all);
/* Compiles the changed units again, with a section for each function and with debug information.
 * The second build must be on the stage. */
hp_error *changes_recompile(const changes *all, hp_diff *diff);
/* Recompiles and compares, as often as the comparison asks for. It may add unchanged units. */
hp_error *changes_compare(changes *all, hp_diff *diff);
