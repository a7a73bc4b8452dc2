/* Compares the units of two builds, and chooses what goes into the patch.
 *
 * The second build is consistent in itself. So a running function can stand for its new version
 * exactly if it has the same code and refers to the same things, and every other function goes into
 * the patch. That one rule brings along the callers that inlined a change, and those that counted
 * on a callee's registers or arguments. */
#pragma once

#include "client/builder/compare/summary.h"
#include "client/builder/objects/rebuild.h"
#include "client/builder/source/places.h"
#include "client/builder/source/variables.h"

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

/* A static whose stores the compiler must not drop. */
typedef struct {
    const char *unit; /* as in hp_unit.source */
    hp_variable_name variable;
} hp_kept_static;

/* What a comparison has found that it lacks. The caller provides it, and compares again. */
typedef struct {
    HP_VECTOR(hp_kept_static) kept_statics; /* to be compiled with __attribute__((used)) */
    hp_strings true_lines;                  /* units to be compiled without the old line numbers */
    hp_strings shared_globals;              /* globals; add every unit that uses one */
    hp_strings opaque_globals; /* from the caller: those with a user that cannot be compared */
} hp_diff_needs;

/* HOTPATCH_ON_LOAD or HOTPATCH_ON_UNLOAD in the diff. */
typedef struct {
    uint32_t operation;
    hp_atom *function;
    int64_t offset; /* of its entry in the atom */
} hp_diff_hook;

/* A type that the builds store differently. The layouts last as long as their units' declarations.
 */
typedef struct {
    const hp_layout *old, *new;
    const char *text; /* a refusal; for an enumeration a warning */
} hp_changed_type;

/* A function or variable of each build, and two parts of them whose bytes differ. */
typedef struct {
    const hp_atom *old, *new;
    const hp_atom *old_part, *new_part; /* these may be the whole */
} hp_difference;

/* Sets `why` if the difference does not count, so that the process may keep what it has. */
typedef hp_error *hp_excuser(void *context, const hp_difference *difference, const char **why);

typedef struct {
    hp_arena *arena;
    hp_decoder *decoder;
    hp_rebuild *before, *after;
    HP_VECTOR(hp_unit_pair *) pairs; /* read; the comparison cuts them into atoms */
    hp_edits edits;                  /* empty if there is no source */
    hp_strings interface; /* the names that other modules import from the target; sorted */
    hp_strings exports;   /* new names that other patches of the bundle need; sorted */
    hp_strings keep_data; /* the names given with --keep-data */
    hp_summary *summary;
    hp_excuser *excuse; /* may be NULL */
    void *excuse_context;
    hp_diff_needs needs;
    bool must_repeat; /* `needs` has grown, and there is no result yet */

    hp_atom_index old_globals, new_globals;
    HP_VECTOR(hp_atom *) old_atoms, new_atoms; /* of all units, except parts */
    HP_VECTOR(hp_atom *) carried;
    HP_VECTOR(hp_diff_hook) hooks;
    hp_edges exported; /* a pointer to each of `exports` that the units define */
    hp_strings edited; /* the source functions that the diff edits; sorted */
    HP_VECTOR(hp_changed_type) changed_types;
    hp_strings advice; /* paragraphs that follow the refusals */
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

/* The same in three stages. The first finds twins, and which of them differ. */
hp_error *hp_find_differences(hp_diff *diff);
/* Fills `carried` and adds refusals, for what is listed in `old_atoms` and `new_atoms`. A copy of
 * the diff with shorter lists judges some of the changes by themselves. */
hp_error *hp_judge_changes(hp_diff *diff);
/* Fills the summary. */
hp_error *hp_describe_changes(hp_diff *diff);

/* The steps, each in its own file. */

hp_error *hp_find_running(hp_diff *diff, hp_atom *old);
hp_error *hp_match_lambdas(hp_diff *diff);
/* g++ 13 and later give some lambdas a second symbol, with the number of an older ABI. It would
 * count as one more lambda. Call this before the unit is cut. */
void hp_drop_lambda_aliases(hp_unit *unit);
hp_error *hp_match_atoms(hp_diff *diff);
hp_error *hp_check_dropped_stores(hp_diff *diff);
hp_error *hp_find_hooks(hp_diff *diff);
hp_error *hp_check_unmatched(hp_diff *diff);
hp_error *hp_find_changes(hp_diff *diff);
hp_error *hp_choose_atoms(hp_diff *diff);
hp_error *hp_check_labels(hp_diff *diff);
hp_error *hp_check_coroutines(hp_diff *diff);
hp_error *hp_check_kept_data(hp_diff *diff);
hp_error *hp_check_ownership(hp_diff *diff);
hp_error *hp_check_sentinels(hp_diff *diff);
hp_error *hp_find_run_once(hp_diff *diff);
hp_error *hp_summarise(hp_diff *diff);

/* What the steps share. */

/* Makes two atoms twins, if the old one is running and the new one has no twin yet. */
void hp_join(hp_atom *new, hp_atom *old);
bool hp_is_compound_literal(const hp_atom *atom);
hp_error *hp_match_compound_literals(hp_diff *diff, const hp_unit_pair *pair);
hp_error *hp_compare_layout(hp_diff *diff, const hp_layout *old, const hp_layout *new);
/* Explains how to turn the new members of a struct into a shadow field. */
hp_error *hp_advise_shadow_field(hp_diff *diff, const char *record, const hp_strings *members);
/* For a variable that differs from its twin: whether the process can keep the old one, or the patch
 * can bring a new one. */
bool hp_may_keep_old_value(const hp_diff *diff, const hp_atom *new);
hp_error *hp_may_replace_table(hp_diff *diff, hp_atom *new, bool *may);
/* Whether the code tells the string by its address, so that a copy cannot stand in for it. */
hp_error *hp_is_known_by_address(const hp_atom *string, bool *is_known);
/* Warns if a replaced string changes a length that the code may use with a stored pointer. */
hp_error *hp_check_string_length(hp_diff *diff, const hp_atom *string);
/* A global can be left behind only if all its users are compared. Sets `obstacle` if they cannot
 * be. */
hp_error *hp_ask_for_users(hp_diff *diff, const hp_atom *global, const char **obstacle);
/* Whether the running function has no room for a jump, and no padding near it. */
bool hp_is_too_short(const hp_diff *diff, const hp_atom *function);
/* Adds a refusal if they may not be replaced in its stead. */
hp_error *hp_may_replace_callers(hp_diff *diff, const hp_atom *function, bool *may);
void hp_judge_data(hp_diff *diff, const hp_atom *new);
/* NULL if debug information does not describe the variable. */
const hp_layout *hp_variable_layout(hp_arena *arena, const hp_atom *variable);
hp_variable_name hp_source_name(hp_arena *arena, const hp_atom *variable);
/* Code that a coroutine's frame points to. */
bool hp_is_coroutine_body(const hp_atom *atom);
/* The name that RTTI gives a lambda holds its number. */
bool hp_is_renumbered_type_name(const hp_atom *new);
bool hp_has_new_signature(const hp_atom *function);
/* An entry that a macro of <hotpatch/patch.h> has made. */
bool hp_is_patch_entry(const hp_atom *atom);
bool hp_is_from_our_headers(const hp_atom *atom);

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
