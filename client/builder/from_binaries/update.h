/* Two builds of one module, compared as linked files. */
#pragma once

#include "client/builder/compare/diff.h"
#include "client/builder/linked/linked.h"
#include "patch/request/relation.h"

/* A linked file with all its symbols, and the image that has its DWARF. */
typedef struct {
    const char *path; /* for messages */
    hp_rebuild *file;
    const hp_image *debug;
} hp_binary;

typedef HP_VECTOR(hp_changed_type) hp_changed_types;

typedef struct hp_source_pair {
    hp_unit_pair units;
    hp_source_file *old, *new; /* either may be NULL */
    bool has_compared_types;
    hp_changed_types changed_types;
} hp_source_pair;

typedef HP_VECTOR(hp_source_pair *) hp_source_pairs;

/* Changes that go into a patch together, or not at all. */
typedef struct {
    const char *name;
    hp_pieces old, new;           /* those that are gone; those that are new or differ */
    hp_strings reasons, warnings; /* that the comparison would not find by itself */
    const char *refusals;         /* one line for each, or NULL */
    bool has_code;                /* it replaces or adds something that will run */
} hp_change_group;

typedef struct {
    hp_arena *arena;
    hp_linked old, new;
    hp_diff diff;
    HP_VECTOR(hp_change_group) groups;
} hp_update;

/* Recovers both builds, and gives each group of changes its verdict. The caller has set `arena` and
 * the diff's `summary`, and may have set what else the user or other modules decide. */
hp_error *hp_compare_binaries(hp_update *update, hp_binary old, hp_binary new);
/* Makes the diff ready for hp_emit_patch, with the groups that are not refused. */
hp_error *hp_choose_safe_groups(hp_update *update);
/* The marks of the patch that has been chosen. */
hp_error *hp_mark_update(hp_update *update, const char **marks);
/* Adds only those that say which source functions it holds. */
hp_error *hp_mark_replaced_functions(hp_update *update, hp_strings sets[HP_MARK_SETS]);

/* The steps, each in its own file. */

hp_error *hp_pair_sources(hp_update *update);
hp_error *hp_match_numbered_statics(hp_update *update, const hp_unit_pair *pair);
hp_error *hp_check_statics(hp_update *update);
hp_error *hp_check_aliases(hp_update *update);
hp_excuser hp_excuse_incidental;
/* Decides which variable each computed address of the piece means, where that matters. */
hp_error *hp_settle_addresses(hp_update *update, hp_piece *piece);
/* Notes which offsets of the code no longer hold, and obstructs it if one cannot be mended. */
void hp_check_ties(hp_arena *arena, hp_piece *code);
hp_error *hp_find_groups(hp_update *update);
hp_error *hp_judge_groups(hp_update *update);
/* Adds a refusal for each carried piece that was not recovered with certainty. */
hp_error *hp_check_recovery(hp_diff *diff, const hp_update *update);
/* Whether the function is a coroutine whose states are line numbers, and its twin has others. */
hp_error *hp_renumbers_line_states(hp_decoder *decoder, const hp_atom *function, bool *renumbers);
hp_error *hp_warn_of_new_frees(hp_update *update);
hp_error *hp_warn_of_linkage(hp_update *update);
hp_error *hp_warn_of_sentinels(hp_update *update);
/* NULL unless the atom is one string, with nothing but zeros after it. */
const char *hp_text_of(const hp_atom *atom);

/* The changed types of the piece's source, and of the sources of what it inlines. */
hp_error *hp_changed_types_near(hp_update *update, const hp_piece *piece, hp_changed_types *types);
/* Keeps those that the piece or its twin may use. */
hp_error *hp_keep_used_types(hp_update *update, hp_piece *piece, hp_changed_types *types);
/* Why the thread-local storage of the new build cannot be the process's; NULL if it can. */
const char *hp_thread_locals_difference(hp_update *update);

/* The piece itself, and then the parts that it leads to. */
hp_error *hp_list_parts(hp_update *update, hp_arena *arena, const hp_atom *whole, hp_pieces *parts);
