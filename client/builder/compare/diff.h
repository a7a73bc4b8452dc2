/* Compares the units of two builds, and chooses what goes into the patch.
 *
 * The second build is consistent in itself. So a running function can stand for its new version
 * exactly if it has the same code and refers to the same things, and every other function goes into
 * the patch. That one rule brings along the callers that inlined a change, and those that counted
 * on a callee's registers or arguments. */
#pragma once

#include "client/builder/compare/summary.h"
#include "client/builder/objects/rebuild.h"
#include "client/builder/source/lines.h"

/* A unit that only one build has is paired with an empty one. */
typedef struct {
    hp_unit before, after;
} hp_unit_pair;

typedef struct {
    const char *key;
    uint64_t order;
    hp_atom *atom;
} hp_keyed_atom;

typedef HP_VECTOR(hp_keyed_atom) hp_atom_index;

typedef struct {
    hp_arena *arena;
    hp_decoder *decoder;
    hp_rebuild *before, *after;
    HP_VECTOR(hp_unit_pair *) pairs; /* read; the comparison cuts them into atoms */
    hp_edited_lines edits;
    hp_strings interface; /* the names that other modules import from the target; sorted */
    hp_summary *summary;

    hp_atom_index old_globals, new_globals;
    HP_VECTOR(hp_atom *) old_atoms, new_atoms; /* of all units, except parts */
    HP_VECTOR(hp_atom *) carried;
    uint64_t comparisons;
    const char *refusals; /* one line for each reason, or NULL */
    size_t refusal_count;
} hp_diff;

/* Adds a refusal for each type whose layout differs. Call it for each pair before comparing code.
 */
hp_error *hp_compare_layouts(hp_diff *diff, const hp_unit_pair *pair);
hp_error *hp_refuse_if_unsafe(const hp_diff *diff);
/* Fills `carried` and the summary, or refuses. */
hp_error *hp_compare_builds(hp_diff *diff);

/* The steps, each in its own file. */

hp_error *hp_find_running(hp_diff *diff, hp_atom *old);
hp_error *hp_match_atoms(hp_diff *diff);
hp_error *hp_check_unmatched(hp_diff *diff);
hp_error *hp_find_changes(hp_diff *diff);
hp_error *hp_choose_atoms(hp_diff *diff);
hp_error *hp_find_run_once(hp_diff *diff);
hp_error *hp_summarise(hp_diff *diff);

typedef enum {
    HP_CLONES_BY_TWIN,
    HP_CLONES_BY_FAMILY /* references to f.part.0 and f.part.1 count as the same */
} hp_clone_rule;

/* Whether two atoms, with their parts, have the same bytes and refer to the same things. */
hp_error *hp_is_same(hp_diff *diff, const hp_atom *old, hp_atom *new, hp_clone_rule clones,
                     bool *same);
hp_atom_index hp_with_key(const hp_atom_index *index, const char *key);
/* The length of a name without the number that follows its last `separator`. */
int hp_unnumbered(const char *name, char separator);
bool hp_is_clone(const hp_atom *atom);
bool hp_is_initialiser(const hp_atom *atom);
/* The atom, in any changed unit, that an edge of the second build refers to; or NULL. */
hp_atom *hp_referent(const hp_diff *diff, const hp_edge *edge);

/* Adds a reason to refuse the diff. Comparing goes on, so that the user learns of all at once. */
void hp_add_refusal(hp_diff *diff, const char *reason);
