/* Runs the steps of the comparison in order. */
#include "client/builder/compare/diff.h"

#include <string.h>

enum {
    MAX_REFUSALS = 12
};

void hp_add_refusal(hp_diff *diff, const char *reason) {
    const char *all = diff->refusals ? diff->refusals : "\n";
    if (strstr(all, hp_format(diff->arena, "\n%s\n", reason)) ||
        ++diff->refusal_count > MAX_REFUSALS + 1)
        return;
    diff->refusals =
        hp_format(diff->arena, "%s%s\n", all, diff->refusal_count > MAX_REFUSALS ? "..." : reason);
}

hp_error *hp_refuse_if_unsafe(const hp_diff *diff) {
    const char *advice = "";
    if (!diff->refusals)
        return NULL;
    HP_EACH (paragraph, &diff->advice)
        advice = hp_format(diff->arena, "%s%s\n", advice, *paragraph);
    return hp_refuse(
        "the diff is not safe for a running process:%s%sRework it to change code only. "
        "Within the diff, a load hook (HOTPATCH_ON_LOAD) can set existing data, and "
        "shadow fields (<hotpatch/shadow.h>) can stand in for new members and "
        "per-thread state.",
        diff->refusals, advice);
}

/* Each static that running code uses must have a symbol in the rebuild, or it would look new. */
static hp_error *check_statics(hp_diff *diff, const hp_unit *unit) {
    HP_EACH (user, &unit->atoms) {
        if (!(*user)->is_running || (*user)->section->header.sh_flags & SHF_GROUP)
            continue;
        HP_EACH (edge, &(*user)->edges)
            if (edge->atom && !edge->atom->is_part && !edge->atom->is_running &&
                !edge->symbol->is_global && !hp_atom_is_global(edge->atom))
                return hp_refuse(
                    "the rebuild has no symbol for %s of %s; the build must not strip its objects",
                    hp_atom_label(diff->arena, edge->atom), unit->source);
    }
    return NULL;
}

static hp_error *prepare(hp_diff *diff, hp_unit_pair *pair) {
    bool is_linked = pair->before.is_linked;
    if (!is_linked) {
        hp_drop_lambda_aliases(&pair->before);
        hp_drop_lambda_aliases(&pair->after);
        HP_TRY(hp_unit_cut(diff->arena, diff->decoder, &pair->before));
        HP_TRY(hp_unit_cut(diff->arena, diff->decoder, &pair->after));
    }
    HP_EACH (atom, &pair->before.atoms) {
        if ((*atom)->is_part)
            continue;
        HP_PUSH(diff->arena, &diff->old_atoms, *atom);
        if (!is_linked)
            HP_TRY(hp_find_running(diff, *atom));
    }
    HP_EACH (atom, &pair->after.atoms)
        if (!(*atom)->is_part)
            HP_PUSH(diff->arena, &diff->new_atoms, *atom);
    return check_statics(diff, &pair->before);
}

hp_error *hp_find_differences(hp_diff *diff) {
    HP_EACH (pair, &diff->pairs)
        HP_TRY(prepare(diff, *pair));
    HP_TRY(hp_match_lambdas(diff));
    if (diff->must_repeat)
        return NULL;
    HP_TRY(hp_match_atoms(diff));
    HP_TRY(hp_check_dropped_stores(diff));
    HP_TRY(hp_find_hooks(diff));
    return hp_find_changes(diff);
}

hp_error *hp_judge_changes(hp_diff *diff) {
    HP_TRY(hp_check_unmatched(diff));
    HP_EACH (atom, &diff->new_atoms)
        if ((*atom)->kind == HP_ATOM_DATA && !hp_is_renumbered_type_name(*atom))
            hp_judge_data(diff, *atom);
    HP_TRY(hp_choose_atoms(diff));
    HP_TRY(hp_check_labels(diff));
    HP_TRY(hp_check_coroutines(diff));
    return hp_check_kept_data(diff);
}

hp_error *hp_describe_changes(hp_diff *diff) {
    HP_TRY(hp_check_ownership(diff));
    HP_TRY(hp_check_sentinels(diff));
    HP_TRY(hp_find_run_once(diff));
    return hp_summarise(diff);
}

hp_error *hp_compare_builds(hp_diff *diff) {
    HP_TRY(hp_find_differences(diff));
    if (diff->must_repeat)
        return NULL;
    HP_TRY(hp_judge_changes(diff));
    HP_TRY(hp_refuse_if_unsafe(diff));
    return hp_describe_changes(diff);
}
