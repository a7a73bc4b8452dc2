/* Checks the functions and variables that only one build has, and that therefore have no twin. */
#include "client/builder/compare/diff.h"

#include <ctype.h>
#include <string.h>

static bool is_shared_by_units(const hp_atom *atom) {
    return atom->section->header.sh_flags & SHF_GROUP;
}

/* "count" for count, count.1 and clang's next_id.count. */
static const char *plain_name(hp_arena *arena, const hp_atom *atom) {
    const char *name = atom->static_local ? atom->static_local->name : atom->name;
    int length = atom->static_local ? (int)strcspn(name, " ") : hp_unnumbered(name, '.');
    const char *plain = hp_format(arena, "%.*s", length, name);
    return strchr(plain, '.') ? strrchr(plain, '.') + 1 : plain;
}

static bool is_guard(const hp_atom *atom) {
    return has_prefix(atom->name, "_ZGV");
}

static bool is_state(const hp_atom *atom) {
    return hp_atom_is_writable(atom) && !has_prefix(atom->name, "DW.ref.") &&
           !hp_is_from_our_headers(atom);
}

/* A variable that was only moved or renamed looks new, and would restart from its initial value. */
static hp_error *check_successor(hp_diff *diff, const hp_atom *lost, hp_atom *new) {
    hp_arena *arena = diff->arena;
    const char *old_label = hp_atom_label(arena, lost);
    const char *label = hp_atom_label(arena, new);
    bool same = false;
    if (strcmp(plain_name(arena, lost), plain_name(arena, new)) == 0) {
        hp_add_refusal(diff, hp_format(arena,
                                       "the variable %s moves, or is stored differently, and would "
                                       "lose its value",
                                       label));
        return NULL;
    }
    if (strcmp(lost->unit->source, new->unit->source) != 0 || is_guard(lost) || is_guard(new))
        return NULL;
    HP_TRY(hp_is_same(diff, lost, new, HP_CLONES_BY_TWIN, &same));
    if (same)
        hp_add_refusal(diff, hp_format(arena,
                                       "the variable %s seems to be renamed to %s, and would lose "
                                       "its value",
                                       old_label, label));
    else
        HP_PUSH(arena, &diff->summary->warnings,
                hp_format(arena, "%s is gone, and the new variable %s gets nothing of its value",
                          old_label, label));
    return NULL;
}

static hp_error *check_lost_state(hp_diff *diff) {
    HP_EACH (old, &diff->old_atoms) {
        if (!(*old)->is_running || (*old)->twin || !is_state(*old))
            continue;
        HP_EACH (new, &diff->new_atoms)
            if (!(*new)->is_running && !(*new)->parted_from && is_state(*new))
                HP_TRY(check_successor(diff, *old, *new));
    }
    return NULL;
}

static void check_table(hp_diff *diff, const hp_atom *lone, const char *how) {
    if (hp_atom_is_in_table(lone) && !hp_is_patch_entry(lone))
        hp_add_refusal(diff,
                       hp_format(diff->arena, "%s is %s the table %s, which cannot change its size",
                                 hp_atom_label(diff->arena, lone), how, lone->section->name));
}

static void refuse_initial_value(hp_diff *diff, const hp_atom *variable) {
    hp_add_refusal(diff, hp_format(diff->arena, "the initial value of %s changes",
                                   hp_atom_label(diff->arena, variable)));
}

/* A new C++ initialiser would overwrite a live variable. A removed one has left its value there. */
static void check_initialiser(hp_diff *diff, const hp_atom *lone) {
    if (!hp_is_initialiser(lone))
        return;
    HP_EACH (edge, &lone->edges)
        if (edge->atom && edge->atom->twin && hp_atom_is_writable(edge->atom) &&
            !is_shared_by_units(edge->atom))
            refuse_initial_value(diff, edge->atom);
}

/* A new guard would make C++ initialise a live static local again. */
static void check_guard(hp_diff *diff, const hp_atom *new) {
    if (!is_guard(new))
        return;
    HP_EACH (variable, &new->unit->atoms)
        if ((*variable)->is_running && strncmp((*variable)->name, "_Z", 2) == 0 &&
            strcmp((*variable)->name + 2, new->name + 4) == 0)
            refuse_initial_value(diff, *variable);
}

/* The users of a name compile alike wherever it is defined, so they would not be replaced. */
static void refuse_definition(hp_diff *diff, const hp_atom *atom, const char *how) {
    hp_add_refusal(diff,
                   hp_format(diff->arena,
                             "%s %s its own %s, but running code stays bound to what that name "
                             "means now; give the two definitions different names",
                             atom->unit->source, how, hp_atom_label(diff->arena, atom)));
}

static void check_new_definition(hp_diff *diff, const hp_atom *new) {
    if (hp_atom_is_global(new) && hp_is_among(&diff->before->wanted, new->name) &&
        !hp_with_key(&diff->old_globals, new->name).count)
        refuse_definition(diff, new, "gains");
}

static void check_lost_definition(hp_diff *diff, const hp_atom *old) {
    /* The name may now be an alias of another function. */
    hp_atom_index heirs = hp_with_key(&diff->new_globals, old->name);
    if (!hp_atom_is_global(old) || is_shared_by_units(old) ||
        (old->kind != HP_ATOM_CODE && old->symbols.items[0]->is_weak) ||
        (heirs.count && !heirs.items[0].atom->symbols.items[0]->is_weak))
        return;
    if (hp_rebuild_find(diff->after, NULL, old->name) ||
        hp_is_among(&diff->after->wanted, old->name))
        refuse_definition(diff, old, "loses");
}

/* C++ numbers the local classes of one name within a function, by a suffix such as _0. If that
 * suffix comes or goes, the other symbols may now belong to other classes. */
static void check_local_class(hp_diff *diff, const hp_atom *lone, const hp_unit *other) {
    hp_arena *arena = diff->arena;
    const char *suffix = strrchr(lone->name, '_');
    if (!has_prefix(lone->name, "_ZTVZ") || !isdigit((unsigned char)suffix[1]))
        return;
    const char *label = hp_atom_label(arena, lone);
    HP_EACH (atom, &other->atoms)
        if (has_prefix((*atom)->name, "_ZTVZ") && strcmp(hp_atom_label(arena, *atom), label) == 0)
            hp_add_refusal(diff,
                           hp_format(arena,
                                     "there is more than one %s, and the diff changes how many, so "
                                     "they cannot be told apart; give each class a name of its own",
                                     label));
}

static void check_local_classes(hp_diff *diff, const hp_unit_pair *pair) {
    HP_EACH (atom, &pair->before.atoms)
        if ((*atom)->is_running && !(*atom)->twin)
            check_local_class(diff, *atom, &pair->after);
    HP_EACH (atom, &pair->after.atoms)
        if (!(*atom)->is_running && !pair->after.is_unchanged)
            check_local_class(diff, *atom, &pair->before);
}

hp_error *hp_check_unmatched(hp_diff *diff) {
    HP_EACH (old, &diff->old_atoms) {
        if (!(*old)->is_running || (*old)->twin)
            continue;
        check_table(diff, *old, "gone from");
        check_initialiser(diff, *old);
        check_lost_definition(diff, *old);
    }
    HP_EACH (new, &diff->new_atoms) {
        if ((*new)->is_running || (*new)->unit->is_unchanged)
            continue;
        check_table(diff, *new, "new in");
        check_initialiser(diff, *new);
        check_guard(diff, *new);
        check_new_definition(diff, *new);
    }
    HP_EACH (pair, &diff->pairs)
        check_local_classes(diff, *pair);
    return check_lost_state(diff);
}
