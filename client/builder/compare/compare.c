/* Which functions and variables differ from their twins. */
#include "client/builder/compare/diff.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    const hp_atom *old;
    hp_atom *new;
} atom_pair;

typedef struct {
    hp_arena *arena;
    const hp_diff *diff;
    uint64_t number;
    hp_clone_rule clones;
    bool is_same;
    const char *why_kept;
    HP_VECTOR(atom_pair) queue;
} comparison;

static uint8_t byte_of(const hp_atom *atom, uint64_t offset) {
    return atom->section->bytes && offset < hp_size(atom->range)
               ? atom->section->bytes[atom->range.start + offset]
               : 0;
}

/* An unnamed literal includes the padding after it, so trailing zeros do not count. */
static bool has_same_bytes(const hp_atom *old, const hp_atom *new) {
    uint64_t size = hp_max(hp_size(old->range), hp_size(new->range));
    if (new->kind == HP_ATOM_FRAME)
        return true;
    if (*new->name && hp_size(old->range) != hp_size(new->range))
        return false;
    for (uint64_t at = 0; at < size && (old->section->bytes || new->section->bytes); at++)
        if (byte_of(old, at) != byte_of(new, at))
            return false;
    return true;
}

static hp_error *compare_bytes(comparison *both, const hp_atom *old, const hp_atom *new) {
    const hp_diff *diff = both->diff;
    const char *why = NULL;
    both->is_same &= old->kind == new->kind;
    if (!both->is_same || has_same_bytes(old, new))
        return NULL;
    hp_difference difference = {both->queue.items[0].old, both->queue.items[0].new, old, new};
    if (diff->excuse)
        HP_TRY(diff->excuse(diff->excuse_context, &difference, &why));
    both->is_same = why != NULL;
    both->why_kept = why;
    return NULL;
}

static hp_error *compare_later(comparison *both, const hp_atom *old, hp_atom *new) {
    if (!new->edges.count && !new->frames.count && !old->edges.count) {
        HP_TRY(compare_bytes(both, old, new));
    } else if (new->compared_in == both->number) {
        both->is_same &= new->compared_with == old;
    } else {
        new->compared_in = both->number;
        new->compared_with = old;
        HP_PUSH(both->arena, &both->queue, (atom_pair){old, new});
    }
    return NULL;
}

static bool are_of_one_family(const hp_atom *a, const hp_atom *b) {
    size_t length = hp_family_length(a->name);
    return length == hp_family_length(b->name) && strncmp(a->name, b->name, length) == 0;
}

/* A global keeps its name when the patch brings its own copy. */
static bool is_left_behind(const hp_diff *diff, const hp_edge *edge) {
    const hp_atom *atom = edge->symbol->is_global ? hp_referent(diff, edge) : NULL;
    return atom && atom->parted_from;
}

static hp_error *compare_referents(comparison *both, const hp_edge *old, const hp_edge *new) {
    if ((old->symbol->is_global && new->symbol->is_global) || !old->atom || !new->atom)
        both->is_same &=
            new->addend == old->addend &&strcmp(old->symbol->name, new->symbol->name) == 0 &&
            old->symbol->is_global == new->symbol->is_global && !is_left_behind(both->diff, new);
    else if (old->within != new->within || old->atom->is_part != new->atom->is_part)
        both->is_same = false;
    else if (new->atom->is_part)
        return compare_later(both, old->atom, new->atom);
    else if (both->clones == HP_CLONES_BY_FAMILY && hp_is_clone(new->atom))
        both->is_same &= are_of_one_family(old->atom, new->atom);
    else
        both->is_same &= new->atom->twin == old->atom;
    return NULL;
}

static hp_error *compare_pair(comparison *both, const hp_atom *old, const hp_atom *new) {
    both->is_same &= old->edges.count == new->edges.count && old->frames.count == new->frames.count;
    HP_TRY(compare_bytes(both, old, new));
    for (size_t i = 0; both->is_same && i < new->edges.count; i++) {
        const hp_edge *a = &old->edges.items[i];
        const hp_edge *b = &new->edges.items[i];
        /* A call's relocation also depends on whether its callee is static. */
        both->is_same = a->offset - old->range.start == b->offset - new->range.start &&
                        (a->type == b->type || (a->is_call && b->is_call));
        /* An FDE's first relocation names its own function, which is being compared already. */
        if (i > 0 || new->kind != HP_ATOM_FRAME || !new->frames.count)
            HP_TRY(compare_referents(both, a, b));
    }
    for (size_t i = 0; both->is_same && i < new->frames.count; i++)
        HP_TRY(compare_later(both, old->frames.items[i], new->frames.items[i]));
    return NULL;
}

hp_error *hp_is_same(hp_diff *diff, const hp_atom *old, hp_atom *new, hp_clone_rule clones,
                     bool *same) {
    HP_SCRATCH(scratch);
    comparison both = {&scratch, diff, ++diff->comparisons, clones, .is_same = true};
    HP_PUSH(&scratch, &both.queue, (atom_pair){old, new});
    for (size_t i = 0; both.is_same && i < both.queue.count; i++)
        HP_TRY(compare_pair(&both, both.queue.items[i].old, both.queue.items[i].new));
    *same = both.is_same;
    new->why_kept = both.is_same ? both.why_kept : NULL;
    return NULL;
}

static bool is_constant_string(const hp_atom *atom) {
    uint64_t size = hp_size(atom->range);
    uint64_t length = 0;
    while (byte_of(atom, length) >= ' ' || isspace(byte_of(atom, length)))
        length++;
    for (uint64_t at = length; at < size; at++)
        if (byte_of(atom, at))
            return false;
    return length > 1 && length < size && !atom->edges.count && !hp_atom_is_writable(atom);
}

/* Whether the patch needs its own copy of a variable. All users are then replaced, to use it. */
static bool must_part(const hp_atom *new) {
    const hp_atom *old = new->twin;
    if (new->kind != HP_ATOM_DATA || hp_atom_is_global(new) || hp_atom_is_global(old))
        return false;
    /* Compilers make a static read-only if nothing writes to it. */
    return new->is_changed ? is_constant_string(old) && is_constant_string(new)
                           : hp_atom_is_writable(new) && !hp_atom_is_writable(old);
}

/* gcc folds functions that compile alike. If one of them changes, the shared body must stay for
 * the others. */
static bool has_lost_its_share(const hp_atom *new) {
    const hp_unit *unit = new->unit;
    if (new->kind != HP_ATOM_CODE || !new->is_changed || new->twin->symbols.count < 2)
        return false;
    HP_EACH (other, &unit->atoms)
        if (*other != new && ((*other)->twin == new->twin || (*other)->parted_from == new->twin))
            return true;
    return false;
}

bool hp_is_renumbered_type_name(const hp_atom *new) {
    return has_prefix(new->name, "_ZTS") && new->symbols.items[0]->is_renumbered;
}

/* Sets `parts` if the patch must add the atom, and leave its twin as it is. */
static hp_error *compare_with_twin(hp_diff *diff, hp_atom *new, bool *parts) {
    bool same = true;
    HP_TRY(hp_is_same(diff, new->twin, new, HP_CLONES_BY_TWIN, &same));
    same = (same && !new->twin->is_changed) || hp_is_renumbered_type_name(new);
    bool is_data = new->kind == HP_ATOM_DATA;
    new->keeps_old_value = !same &&is_data &&hp_may_keep_old_value(diff, new);
    new->is_changed = !same && !new->keeps_old_value;
    bool is_known_by_address = false;
    if (new->is_changed && must_part(new))
        HP_TRY(hp_is_known_by_address(new, &is_known_by_address));
    *parts = (must_part(new) && !is_known_by_address) || has_lost_its_share(new) ||
             (hp_is_coroutine_body(new) && new->is_changed);
    if (*parts && hp_atom_is_global(new))
        hp_add_refusal(diff,
                       hp_format(diff->arena,
                                 "%s shares its code with a function that does not change alike",
                                 hp_atom_label(diff->arena, new)));
    if (*parts && is_data)
        return hp_check_string_length(diff, new);
    if (*parts || !new->is_changed)
        return NULL;
    if (is_data)
        return hp_may_replace_table(diff, new, parts);
    return hp_is_too_short(diff, new) ? hp_may_replace_callers(diff, new, parts) : NULL;
}

static hp_error *compare_all(hp_diff *diff, bool *has_parted) {
    HP_EACH (each, &diff->new_atoms) {
        hp_atom *new = *each;
        bool parts = false;
        if (new->twin && !hp_is_patch_entry(new))
            HP_TRY(compare_with_twin(diff, new, &parts));
        if (!parts)
            continue;
        new->parted_from = new->twin;
        new->twin = NULL;
        new->is_running = new->is_changed = false;
        *has_parted = true;
    }
    return NULL;
}

/* Whether gcc has newly folded functions that have separate entries in the process. Each entry then
 * needs redirecting. */
static bool joins_other_entries(const hp_diff *diff, const hp_atom *new) {
    HP_EACH (symbol, &new->symbols) {
        const hp_symbol *linked =
            (*symbol)->is_global ? hp_rebuild_find(diff->before, NULL, (*symbol)->name) : NULL;
        if (linked && !(*symbol)->is_weak &&
            linked->address != new->own_address + ((*symbol)->value - new->range.start))
            return true;
    }
    return false;
}

hp_error *hp_find_changes(hp_diff *diff) {
    for (bool has_parted = true; has_parted;) {
        has_parted = false;
        HP_TRY(compare_all(diff, &has_parted));
    }
    HP_EACH (atom, &diff->new_atoms)
        if ((*atom)->kind == HP_ATOM_CODE && (*atom)->twin && joins_other_entries(diff, *atom))
            (*atom)->is_changed = true;
    return NULL;
}
