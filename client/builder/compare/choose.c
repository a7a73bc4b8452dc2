/* What goes into the patch: the changed functions, and all that they need and the process lacks. */
#include "client/builder/compare/diff.h"

#include <string.h>

static hp_error *carry(hp_diff *diff, hp_atom *atom, hp_atom *user) {
    if (atom->is_carried)
        return NULL;
    atom->is_carried = true;
    atom->owner = atom->is_part && user ? user->owner : atom;
    HP_PUSH(diff->arena, &diff->carried, atom);
    if (atom->section->header.sh_flags & SHF_TLS)
        hp_add_refusal(
            diff, hp_format(diff->arena,
                            "%s is new thread-local data, which running threads have no room for",
                            hp_atom_label(diff->arena, atom)));
    return NULL;
}

/* Of the copies of an inline function in several units, only one goes into the patch. */
static bool is_chosen_copy(const hp_diff *diff, hp_atom *atom) {
    return !hp_atom_is_global(atom) ||
           hp_referent(diff, &(hp_edge){.symbol = atom->symbols.items[0], .atom = atom}) == atom;
}

static void refuse_initialiser(hp_diff *diff, const hp_atom *initialiser) {
    const char *names = "";
    HP_EACH (edge, &initialiser->edges) {
        if (!edge->atom || edge->atom->is_part || !hp_atom_is_writable(edge->atom))
            continue;
        const char *name = hp_format(diff->arena, " %s", hp_atom_label(diff->arena, edge->atom));
        if (!strstr(names, name) && !strstr(name, "__ioinit") && strlen(names) < 200)
            names = hp_format(diff->arena, "%s%s", names, name);
    }
    hp_add_refusal(diff,
                   hp_format(diff->arena,
                             "the code that gave the globals of %s their initial value changes%s%s",
                             initialiser->unit->source, *names ? ":" : "", names));
}

static hp_error *carry_roots(hp_diff *diff) {
    HP_EACH (each, &diff->new_atoms) {
        hp_atom *atom = *each;
        if (atom->kind != HP_ATOM_CODE || !is_chosen_copy(diff, atom))
            continue;
        if (atom->is_changed && hp_is_initialiser(atom))
            refuse_initialiser(diff, atom);
        else if (atom->is_changed || (atom->is_constructor && !atom->is_running))
            HP_TRY(carry(diff, atom, NULL));
    }
    return NULL;
}

static hp_error *carry_exports(hp_diff *diff) {
    HP_EACH (each, &diff->new_atoms) {
        hp_atom *atom = *each;
        HP_EACH (symbol, &atom->symbols) {
            if (!(*symbol)->is_global || !hp_is_among(&diff->exports, (*symbol)->name) ||
                !is_chosen_copy(diff, atom))
                continue;
            HP_PUSH(diff->arena, &diff->exported,
                    (hp_edge){.type = hp_pointer_relocation(),
                              .symbol = *symbol,
                              .atom = atom,
                              .is_pointer = true});
            if (!atom->is_running)
                HP_TRY(carry(diff, atom, NULL));
        }
    }
    return NULL;
}

static hp_error *carry_needs(hp_diff *diff) {
    for (size_t i = 0; i < diff->carried.count; i++) {
        hp_atom *atom = diff->carried.items[i];
        HP_EACH (frame, &atom->frames)
            HP_TRY(carry(diff, *frame, atom));
        HP_EACH (edge, &atom->edges) {
            hp_atom *needed = hp_referent(diff, edge);
            if (needed && !needed->is_running)
                HP_TRY(carry(diff, needed, atom));
        }
    }
    return NULL;
}

/* A clone's arguments may change from build to build. So it is not redirected if all its callers
 * are replaced: they call the new clone, and old ones that still run call the old. */
static void choose_entries(hp_diff *diff) {
    HP_EACH (atom, &diff->carried)
        (*atom)->is_redirected = (*atom)->is_changed && !hp_is_clone(*atom);
    HP_EACH (pair, &diff->pairs)
        HP_EACH (user, &(*pair)->after.atoms)
            HP_EACH (edge, &(*user)->edges)
                if (edge->atom && edge->atom->is_changed && edge->atom->is_carried &&
                    (*user)->kind != HP_ATOM_FRAME &&
                    (edge->is_pointer || (edge->is_call && !(*user)->is_carried)))
                    edge->atom->is_redirected = true;
}

bool hp_has_new_signature(const hp_atom *function) {
    const hp_definition *old = function->twin ? function->twin->section->function : NULL;
    const hp_definition *new = function->section->function;
    return old && new != NULL &&strcmp(old->signature, new->signature) != 0;
}

/* clang rewrites the parameters of a static function, and keeps its name. */
static bool may_be_called_differently(const hp_atom *function) {
    return hp_is_clone(function) || (function->unit->is_from_clang && !hp_atom_is_global(function));
}

/* An export's signature must stay, because callers in other modules are not replaced. */
static hp_error *check_exports(hp_diff *diff) {
    HP_EACH (each, &diff->carried) {
        const hp_atom *function = *each;
        const hp_symbol *linked =
            function->is_redirected && hp_atom_is_global(function) && hp_has_new_signature(function)
                ? hp_rebuild_find(diff->before, NULL, function->name)
                : NULL;
        if (!linked || !linked->is_exported)
            continue;
        const char *label = hp_atom_label(diff->arena, function);
        if (hp_is_among(&diff->interface, function->name))
            hp_add_refusal(
                diff,
                hp_format(diff->arena,
                          "the parameters or the result of %s change, and another module calls it",
                          label));
        else
            HP_PUSH(diff->arena, &diff->summary->warnings,
                    hp_format(diff->arena,
                              "the parameters or the result of %s change, and it is exported; no "
                              "other module may call it",
                              label));
    }
    return NULL;
}

/* With --immediate an old function may still run and call a new one. Where the way to call that
 * has changed, the old caller must be off every stack. */
static void keep_old_callers_out(hp_diff *diff) {
    /* A call through a pointer or the GOT hides its callee, so a new signature affects every
     * caller. */
    bool has_new_interface = false;
    HP_EACH (atom, &diff->carried)
        has_new_interface |= (*atom)->is_redirected && hp_has_new_signature(*atom);
    HP_EACH (caller, &diff->carried) {
        (*caller)->must_be_off_stack |= has_new_interface;
        HP_EACH (edge, &(*caller)->edges) {
            const hp_atom *callee = edge->is_call ? hp_referent(diff, edge) : NULL;
            if (callee && callee->is_redirected && (*caller)->owner->is_running &&
                (callee != (*caller)->owner || !(*caller)->is_part) &&
                may_be_called_differently(callee))
                (*caller)->owner->must_be_off_stack = true;
        }
    }
}

hp_error *hp_choose_atoms(hp_diff *diff) {
    HP_TRY(carry_roots(diff));
    HP_TRY(carry_exports(diff));
    HP_EACH (hook, &diff->hooks)
        HP_TRY(carry(diff, hook->function, NULL));
    HP_TRY(carry_needs(diff));
    choose_entries(diff);
    keep_old_callers_out(diff);

    return check_exports(diff);
}
