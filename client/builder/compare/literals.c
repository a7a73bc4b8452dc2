/* A compound literal outside any function is a variable that has only a number for a name. It is
 * matched through the variable or function that refers to it. */
#include "client/builder/compare/diff.h"

typedef HP_VECTOR(hp_atom *) atom_list;

bool hp_is_compound_literal(const hp_atom *atom) {
    return has_prefix(atom->name, "__compound_literal.") ||
           has_prefix(atom->name, ".compoundliteral") ||
           (atom->kind == HP_ATOM_DATA && has_prefix(atom->name, "._"));
}

static bool is_unmatched(const hp_atom *atom) {
    return atom && !atom->twin && hp_is_compound_literal(atom);
}

/* Matches the literals to which a variable and its twin point from the same offset. */
static bool match_through(const hp_atom *new) {
    const hp_atom *old = new->twin;
    bool has_matched = false;
    for (size_t i = 0; i < hp_min(old->edges.count, new->edges.count); i++) {
        const hp_edge *from = &old->edges.items[i];
        const hp_edge *to = &new->edges.items[i];
        if (!is_unmatched(from->atom) || !is_unmatched(to->atom) ||
            from->offset - old->range.start != to->offset - new->range.start)
            continue;
        hp_join(to->atom, from->atom);
        has_matched |= to->atom->twin != NULL;
    }
    return has_matched;
}

static bool refers_to(const hp_atom *user, const hp_atom *literal) {
    HP_EACH (edge, &user->edges)
        if (edge->atom == literal)
            return true;
    return false;
}

static bool share_a_user(const hp_atom *old, const hp_atom *new) {
    HP_EACH (user, &new->unit->atoms)
        if ((*user)->twin && refers_to(*user, new) && refers_to((*user)->twin, old))
            return true;
    return false;
}

static hp_error *list_unmatched(hp_arena *arena, const hp_unit *unit, atom_list *list) {
    HP_EACH (atom, &unit->atoms)
        if (is_unmatched(*atom) && hp_atom_is_writable(*atom) &&
            (!unit->mark || (*atom)->is_running))
            HP_PUSH(arena, list, *atom);
    return NULL;
}

/* The only one of the candidates that has the same users and initial value, or NULL. */
static hp_error *find_only_equal(hp_diff *diff, const hp_atom *old, const atom_list *candidates,
                                 hp_atom **found) {
    size_t count = 0;
    HP_EACH (new, candidates) {
        bool same = false;
        if (share_a_user(old, *new))
            HP_TRY(hp_is_same(diff, old, *new, HP_CLONES_BY_TWIN, &same));
        count += same;
        *found = same ? *new : *found;
    }
    *found = count == 1 ? *found : NULL;
    return NULL;
}

static hp_error *match_by_value(hp_diff *diff, const atom_list *old, const atom_list *new,
                                bool *all_match) {
    *all_match = true;
    HP_EACH (one, old) {
        hp_atom *equal = NULL;
        HP_TRY(find_only_equal(diff, *one, new, &equal));
        if (equal)
            hp_join(equal, *one);
        *all_match &= (*one)->twin != NULL;
    }
    return NULL;
}

hp_error *hp_match_compound_literals(hp_diff *diff, const hp_unit_pair *pair) {
    atom_list old = {0};
    atom_list new = {0};
    for (bool has_matched = true; has_matched;) {
        has_matched = false;
        HP_EACH (atom, &pair->after.atoms)
            if ((*atom)->twin && (*atom)->kind == HP_ATOM_DATA)
                has_matched |= match_through(*atom);
    }
    /* The compiler may have dropped the variable, and left code that uses the literal directly. An
     * unmatched constant is simply copied. */
    HP_TRY(list_unmatched(diff->arena, &pair->before, &old));
    HP_TRY(list_unmatched(diff->arena, &pair->after, &new));
    bool all_match = true;
    HP_TRY(match_by_value(diff, &old, &new, &all_match));
    if (all_match || !new.count)
        return NULL;
    HP_EACH (one, &new)
        (*one)->parted_from = (*one)->twin ? NULL : old.items[0];
    hp_add_refusal(diff, hp_format(diff->arena,
                                   "the diff changes the compound literals of %s, and those that "
                                   "stay cannot be told apart; give the new one a name",
                                   pair->after.source));
    return NULL;
}
