/* Warns of an update that may change who owns a pointer: new code frees what it loads from an
 * object, where the old code did not. Objects that exist were made for the old code. */
#include "client/builder/from_binaries/update.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_TEST_SIZE = 16 /* in bytes, from reading a member to the branch that depends on it */
};

/* A call that frees a pointer from this offset in some object. */
typedef struct {
    const hp_atom *function;
    const char *callee;
    int64_t offset;
} freeing;

typedef struct {
    freeing *items;
    size_t count, capacity;
    hp_addresses members; /* the offsets at which the searched code reaches into any object */
    hp_addresses tested;  /* those of them that it reads just before a branch */
} freeings;

static const hp_edge *edge_of(const hp_atom *code, const hp_instruction *one) {
    size_t rank = HP_RANK(&code->edges, hp_next_address(one) - 1);
    const hp_edge *edge = rank ? &code->edges.items[rank - 1] : NULL;
    return edge && edge->offset >= one->address ? edge : NULL;
}

static const char *freeing_callee(const hp_atom *code, const hp_instruction *call) {
    const hp_edge *edge = edge_of(code, call);
    if (!edge)
        return NULL;
    const char *name = *edge->symbol->name || !edge->atom ? edge->symbol->name : edge->atom->name;
    const char *word = strcasestr(name, "free");
    return (word && strncasecmp(word, "freez", 5) != 0 && !strstr(name, ".cold")) ||
                   has_prefix(name, "_Zdl") || has_prefix(name, "_Zda")
               ? name
               : NULL;
}

/* Follows the last argument that was loaded from an object since the previous call or jump. */
static hp_error *list_in_code(hp_update *update, hp_arena *arena, const hp_atom *function,
                              const hp_atom *code, freeings *found) {
    hp_register_set loaded = 0;
    int64_t offset = 0;
    int64_t read = 0;
    uint64_t read_until = 0;
    hp_instruction one;
    for (uint64_t at = code->range.start;
         at < code->range.end &&
         hp_decode(update->diff.decoder, code->section->bytes + at, code->range.end - at, at, &one);
         at += one.size) {
        bool leaves = hp_is_call(&one) || !hp_falls_through(&one);
        const char *callee = leaves && loaded ? freeing_callee(code, &one) : NULL;
        if (callee)
            HP_PUSH(arena, found, (freeing){function, callee, offset});
        /* With an edge, the base holds part of a variable's address and no object's. */
        one.has_base = one.has_base && !edge_of(code, &one);
        if (one.has_base && !one.uses_stack) {
            HP_PUSH(arena, &found->members, (uint64_t)one.displacement.value);
            read = one.takes_address ? 0 : one.displacement.value;
            read_until = at + MAX_TEST_SIZE;
        }
        if (one.flow == HP_FLOW_BRANCH && read > 0 && at <= read_until)
            HP_PUSH(arena, &found->tested, (uint64_t)read);
        loaded = leaves ? 0 : loaded & ~one.writes;
        if (one.has_base && !one.uses_stack && !one.takes_address && one.displacement.value >= 0 &&
            one.access_size == sizeof(void *) && one.overwrites & hp_first_two_arguments()) {
            loaded = one.overwrites;
            offset = one.displacement.value;
        }
    }
    return NULL;
}

static hp_error *list_freeings(hp_update *update, hp_arena *arena, const hp_atom *function,
                               freeings *found) {
    hp_pieces parts = {0};
    if (function && function->kind == HP_ATOM_CODE)
        HP_TRY(hp_list_parts(update, arena, function, &parts));
    HP_EACH (part, &parts)
        if ((*part)->atom.kind == HP_ATOM_CODE)
            HP_TRY(list_in_code(update, arena, function, &(*part)->atom, found));
    return NULL;
}

/* A flag that said who owns a pointer is of no more use once the pointer is always owned. */
static bool has_lost_a_test(const freeings *old, freeings *new) {
    HP_SORT(&new->members, hp_compare_starts);
    HP_EACH (offset, &old->tested)
        if (HP_RANK(&new->members, *offset) == HP_RANK(&new->members, *offset - 1))
            return true;
    return false;
}

/* Within a group the compiler may have moved a call from one function to another. */
static hp_error *check_group(hp_update *update, const hp_change_group *group) {
    HP_SCRATCH(scratch);
    hp_arena *arena = update->arena;
    freeings old = {0};
    freeings new = {0};
    HP_EACH (piece, &group->old)
        HP_TRY(list_freeings(update, &scratch, &(*piece)->atom, &old));
    HP_EACH (piece, &group->new) {
        HP_TRY(list_freeings(update, &scratch, (*piece)->atom.twin, &old));
        if ((*piece)->atom.is_carried)
            HP_TRY(list_freeings(update, &scratch, &(*piece)->atom, &new));
    }
    if (new.count >= hp_max(old.count, 1) && has_lost_a_test(&old, &new))
        APPEND(arena, &update->diff.summary->warnings,
               hp_format(arena,
                         "%s frees what an object points to, and no longer tests one of its "
                         "members; an object that was made before the patch may not own it",
                         hp_atom_label(arena, new.items[0].function)));
    HP_EACH (one, &new) {
        bool is_known = false;
        HP_EACH (other, &old)
            is_known |= other->offset == one->offset;
        if (!is_known)
            HP_TRY(strings_add_once(
                arena, &update->diff.summary->warnings,
                hp_format(arena,
                          "%s now gives %s the pointer at offset %" PRId64
                          " of an object; one that was made before the patch may not own it",
                          hp_atom_label(arena, one->function), one->callee, one->offset)));
    }
    return NULL;
}

hp_error *hp_warn_of_new_frees(hp_update *update) {
    HP_EACH (group, &update->groups)
        if (!group->refusals)
            HP_TRY(check_group(update, group));
    return NULL;
}
