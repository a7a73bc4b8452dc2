/* Has the comparison judge each group by itself, and then all the safe ones together. */
#include "client/builder/from_binaries/update.h"

#include <string.h>

static bool is_in_no_group(const hp_atom *atom) {
    return !hp_piece_of(atom)->group;
}

/* Unchanged variables that a change elsewhere can make unsafe. */
static hp_error *list_bystanders(hp_update *update, hp_pieces *bystanders) {
    HP_EACH (atom, &update->diff.new_atoms) {
        bool matters = (*atom)->keeps_old_value;
        HP_EACH (edge, &(*atom)->edges)
            matters |= (*atom)->kind == HP_ATOM_DATA && edge->is_label;
        if (matters && is_in_no_group(*atom))
            HP_PUSH(update->arena, bystanders, hp_piece_of(*atom));
    }
    return NULL;
}

static hp_error *add_to_view(hp_diff *view, hp_piece *piece, bool is_old) {
    hp_unit_pair *units = &piece->source->pair->units;
    bool is_known = false;
    if (is_old)
        HP_PUSH(view->arena, &view->old_atoms, &piece->atom);
    else
        HP_PUSH(view->arena, &view->new_atoms, &piece->atom);
    for (size_t i = view->pairs.count; i > 0 && !is_known; i--)
        is_known = view->pairs.items[i - 1] == units;
    if (!is_known)
        HP_PUSH(view->arena, &view->pairs, units);
    return NULL;
}

static hp_diff empty_view(const hp_diff *diff, hp_arena *arena, hp_summary *summary) {
    return (hp_diff){arena,
                     diff->decoder,
                     diff->before,
                     diff->after,
                     .interface = diff->interface,
                     .exports = diff->exports,
                     .keep_data = diff->keep_data,
                     .summary = summary,
                     .old_globals = diff->old_globals,
                     .new_globals = diff->new_globals,
                     .comparisons = diff->comparisons};
}

static hp_error *judge_group(hp_update *update, const hp_pieces *bystanders,
                             hp_change_group *group) {
    HP_SCRATCH(scratch);
    hp_summary unused = {0};
    hp_diff view = empty_view(&update->diff, &scratch, &unused);
    HP_EACH (piece, &group->old)
        HP_TRY(add_to_view(&view, *piece, true));
    HP_EACH (piece, &group->new)
        HP_TRY(add_to_view(&view, *piece, false));
    HP_EACH (piece, bystanders)
        HP_PUSH(&scratch, &view.new_atoms, &(*piece)->atom);
    HP_EACH (reason, &group->reasons)
        hp_add_refusal(&view, *reason);
    HP_TRY(hp_judge_changes(&view));
    HP_TRY(hp_check_recovery(&view, update));
    update->diff.comparisons = view.comparisons;
    group->has_code = view.carried.count > 0;
    if (view.refusals)
        group->refusals =
            hp_format(update->arena, "%.*s", (int)strlen(view.refusals) - 2, view.refusals + 1);
    HP_EACH (atom, &view.carried) {
        (*atom)->is_carried = (*atom)->is_redirected = (*atom)->must_be_off_stack = false;
        (*atom)->owner = NULL;
    }
    return hp_arena_check(&scratch);
}

hp_error *hp_judge_groups(hp_update *update) {
    hp_pieces bystanders = {0};
    HP_TRY(list_bystanders(update, &bystanders));
    HP_EACH (group, &update->groups)
        HP_TRY(judge_group(update, &bystanders, group));
    return NULL;
}

static size_t keep_safe(const hp_update *update, hp_atom **atoms, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (is_in_no_group(atoms[i]) ||
            !update->groups.items[hp_piece_of(atoms[i])->group - 1].refusals)
            atoms[kept++] = atoms[i];
    return kept;
}

/* Until now a variable's alignment was what code is seen to need. A copy gets all that it had. */
static void align_copies(const hp_diff *diff) {
    HP_EACH (atom, &diff->carried) {
        hp_piece *piece = hp_piece_of(*atom);
        uint64_t bits = piece->range.start | HP_RUN_ALIGNMENT;
        if ((*atom)->kind == HP_ATOM_DATA && !piece->bytes)
            piece->section.header.sh_addralign =
                hp_max(piece->section.header.sh_addralign, bits & -bits);
    }
}

/* An update may shift the lines of hundreds of functions, so those are only counted. */
static hp_error *list_kept(hp_diff *diff) {
    hp_summary_item shifted = {"keeps", NULL, NULL};
    size_t count = 0;
    HP_EACH (atom, &diff->new_atoms) {
        hp_summary_item item = {"keeps", NULL, (*atom)->why_kept};
        if (!item.why || !(*atom)->twin || (*atom)->is_changed)
            continue;
        item.name = hp_atom_label(diff->arena, *atom);
        if (!strstr(item.why, "line"))
            HP_PUSH(diff->arena, &diff->summary->items, item);
        else if (!count++)
            shifted = item;
    }
    if (count > 1)
        shifted.name = hp_format(diff->arena, "%s and %zu more", shifted.name, count - 1);
    if (count)
        HP_PUSH(diff->arena, &diff->summary->items, shifted);
    return NULL;
}

/* The usual fix for flooded hash tables, after which the keys in the process are not found. */
static hp_error *warn_of_seeds(hp_diff *diff) {
    HP_EACH (atom, &diff->carried) {
        const char *name = (*atom)->name;
        if ((*atom)->kind == HP_ATOM_DATA && !(*atom)->is_part && hp_atom_is_writable(*atom) &&
            (strcasestr(name, "seed") || strcasestr(name, "salt")))
            HP_PUSH(diff->arena, &diff->summary->warnings,
                    hp_format(diff->arena,
                              "the new variable %s may seed a hash; tables that the process has "
                              "filled would then lose their keys",
                              hp_atom_label(diff->arena, *atom)));
    }
    return NULL;
}

hp_error *hp_choose_safe_groups(hp_update *update) {
    hp_diff *diff = &update->diff;
    diff->old_atoms.count = keep_safe(update, diff->old_atoms.items, diff->old_atoms.count);
    diff->new_atoms.count = keep_safe(update, diff->new_atoms.items, diff->new_atoms.count);
    HP_EACH (group, &update->groups)
        for (size_t i = 0; !group->refusals && i < group->warnings.count; i++)
            HP_TRY(
                strings_add_once(diff->arena, &diff->summary->warnings, group->warnings.items[i]));
    HP_TRY(hp_judge_changes(diff));
    HP_TRY(hp_check_recovery(diff, update));
    if (diff->refusals)
        return hp_refuse("the update is not safe for a running process:%sRestart it instead.",
                         diff->refusals);
    align_copies(diff);
    HP_TRY(hp_warn_of_new_frees(update));
    HP_TRY(hp_warn_of_sentinels(update));
    HP_TRY(warn_of_seeds(diff));
    HP_TRY(hp_describe_changes(diff));
    return list_kept(diff);
}
