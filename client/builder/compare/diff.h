/* From the units of two builds to one patch.
 *
 * The second build is consistent in itself. So a running function can stand for its counterpart
 * there exactly if it has the same code and refers to the same things, and every other function
 * goes into the patch. That one rule brings along the callers that inlined a change, and those that
 * counted on a callee's registers or arguments. */
#pragma once

#include "client/builder/compare/rebuild.h"
#include "client/builder/compare/table.h"

/* A unit that only one build has is paired with an empty one. */
typedef struct {
    hp_unit before, after;
} hp_unit_pair;

/* A line of the old source that the diff changes, or after which it adds. */
typedef struct {
    const char *file; /* without its directory */
    uint64_t line;
    uint64_t earliest; /* no definition that begins before this reaches it */
} hp_edited_line;

typedef HP_VECTOR(hp_edited_line) hp_edited_lines;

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
    HP_VECTOR(hp_unit_pair *) pairs; /* read, but not cut */
    hp_edited_lines edits;
    hp_strings interface; /* what other modules are known to take from the target; sorted */
    hp_summary *summary;

    hp_atom_index old_globals, new_globals;
    HP_VECTOR(hp_atom *) old_atoms, new_atoms; /* of all units; no parts */
    HP_VECTOR(hp_atom *) carried;
    uint64_t comparisons;
    const char *refusals; /* a line each, or NULL */
    size_t refusal_count;
} hp_diff;

/* Call this for each pair first. It only notes what it finds. */
hp_error *hp_compare_layouts(hp_diff *diff, const hp_unit_pair *pair);
hp_error *hp_refuse_if_unsafe(const hp_diff *diff);
hp_error *hp_diff_to_patch(hp_diff *diff, const hp_identity *identity, hp_buffer *patch);

/* The steps, each in its own file. */

hp_error *hp_find_running(hp_diff *diff, hp_atom *old);
hp_error *hp_match_atoms(hp_diff *diff);
hp_error *hp_check_unseen(hp_diff *diff);
hp_error *hp_find_changes(hp_diff *diff);
hp_error *hp_choose_atoms(hp_diff *diff);
hp_error *hp_find_spent(hp_diff *diff);
hp_error *hp_summarise(hp_diff *diff);
hp_error *hp_emit_patch(hp_diff *diff, const hp_identity *identity, hp_buffer *patch);

/* With `by_family`, clones count as the same whatever their numbers. */
hp_error *hp_is_same(hp_diff *diff, const hp_atom *old, hp_atom *new, bool by_family, bool *same);
hp_atom_index hp_with_key(const hp_atom_index *index, const char *key);
/* The length of a name without the number that follows its last `separator`. */
int hp_unnumbered(const char *name, char separator);
bool hp_is_clone(const hp_atom *atom);
bool hp_is_initialiser(const hp_atom *atom);
/* What an edge of the second build refers to, in whichever changed unit; or NULL. */
hp_atom *hp_referent(const hp_diff *diff, const hp_edge *edge);

/* Notes one of the reasons for which there will be no patch. */
void hp_object_to(hp_diff *diff, const char *reason);
