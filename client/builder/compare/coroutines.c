/* A suspended C++ coroutine's frame holds a pointer to its body, and the number of the point at
 * which to go on. A diff may renumber those points or rearrange the frame. So a changed body is
 * never redirected: new calls get a new one, and coroutines that have started finish in the old. */
#include "client/builder/compare/diff.h"

#include <string.h>

bool hp_is_coroutine_body(const hp_atom *atom) {
    /* gcc has an actor and destroy; clang has resume, destroy and cleanup. */
    static const char *const suffixes[] = {".actor", ".resume", ".destroy", ".cleanup"};
    for (size_t i = 0; atom->kind == HP_ATOM_CODE && i < HP_COUNT(suffixes); i++)
        if (strstr(atom->name, suffixes[i]))
            return true;
    return false;
}

/* Old code may count on the registers and arguments of any function that its unit defines. Finds
 * one that is redirected, and that the old body calls directly or indirectly. */
static hp_error *find_replaced_callee(hp_diff *diff, const hp_atom *body, const hp_atom **found) {
    HP_SCRATCH(scratch);
    HP_VECTOR(const hp_atom *) queue = {0};
    uint64_t visit = ++diff->comparisons;
    HP_PUSH(&scratch, &queue, body);
    for (size_t i = 0; i < queue.count && !*found; i++) {
        HP_EACH (edge, &queue.items[i]->edges) {
            hp_atom *callee = edge->atom;
            if (!callee || !(edge->is_call || callee->is_part) || edge->symbol->is_weak ||
                callee->compared_in == visit)
                continue;
            callee->compared_in = visit;
            if (callee->twin && callee->twin->is_redirected)
                *found = callee;
            HP_PUSH(&scratch, &queue, callee);
        }
    }
    return NULL;
}

static const char *coroutine_name(hp_arena *arena, const hp_atom *body) {
    const char *label = hp_atom_label(arena, body);
    return hp_format(arena, "%.*s", (int)strcspn(label + 1, "(") + 1, label);
}

hp_error *hp_check_coroutines(hp_diff *diff) {
    hp_arena *arena = diff->arena;
    const hp_atom *new_signature = NULL;
    HP_EACH (atom, &diff->carried)
        if ((*atom)->is_redirected && hp_has_new_signature(*atom))
            new_signature = *atom;
    HP_EACH (each, &diff->old_atoms) {
        const hp_atom *body = *each;
        const hp_atom *callee = new_signature;
        if (!hp_is_coroutine_body(body) || !body->is_running || (body->twin && body->twin->twin))
            continue;
        const char *name = coroutine_name(arena, body);
        HP_TRY(find_replaced_callee(diff, body, &callee));
        if (callee)
            hp_add_refusal(diff, hp_format(arena,
                                           "the coroutine %s changes; suspended ones keep their "
                                           "old code, which was compiled "
                                           "for the old %s",
                                           name, hp_atom_label(arena, callee)));
        else
            HP_TRY(strings_add_once(arena, &diff->summary->warnings,
                                    hp_format(arena,
                                              "the coroutine %s changes; those that have started "
                                              "already finish in the old code",
                                              name)));
    }
    return NULL;
}
