/* A function may be too short for a jump, as happens at -Os. Its callers are then replaced instead,
 * and call a copy in the patch. */
#include "client/builder/compare/diff.h"

#include "arch/entry.h"

/* The start of the next function, or UINT64_MAX. What lies before it is padding. */
static uint64_t next_function(hp_rebuild *rebuild, uint64_t end) {
    size_t count = 0;
    const hp_symbol_entry *after =
        hp_symtab_within(&rebuild->symtab, (hp_range){end, UINT64_MAX}, &count);
    return count ? after->address : UINT64_MAX;
}

static bool has_padding_within(hp_rebuild *rebuild, hp_range reach) {
    size_t count = 0;
    const hp_symbol_entry *all =
        hp_symtab_within(&rebuild->symtab, (hp_range){0, reach.end}, &count);
    for (size_t i = count; hp_size(reach) && i-- > 0;) {
        uint64_t end = all[i].address + all[i].symbol->size;
        hp_range padding = {end, next_function(rebuild, end)};
        hp_range place = hp_trampoline_in(padding, all[i].address, reach.end);
        if (padding.end <= reach.start)
            break;
        if (all[i].symbol->type == STT_FUNC && all[i].symbol->size && hp_size(place) &&
            hp_contains(reach, place.start))
            return true;
    }
    return false;
}

bool hp_is_too_short(const hp_diff *diff, const hp_atom *function) {
    hp_rebuild *rebuild = diff->before;
    const hp_symbol *running = hp_symtab_covering(&rebuild->symtab, function->own_address);
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(rebuild->image, function->own_address, &available);
    hp_instruction first;
    if (!running || !bytes || !hp_decode(diff->decoder, bytes, available, running->address, &first))
        return false;
    hp_entry_room room = {hp_entry_address(&first), .is_decoded = true,
                          .end =
                              next_function(rebuild, running->address + hp_max(running->size, 1)),
                          .must_keep = UINT64_MAX, .would_keep = UINT64_MAX};
    hp_instruction covered = first;
    if (room.address != first.address && !hp_decode(diff->decoder, bytes + first.size,
                                                    available - first.size, room.address, &covered))
        return false;
    room.first = (hp_instructions){&covered, 1, 0};
    return !hp_entry_takes_jump(&room) && !has_padding_within(rebuild, hp_trampoline_reach(&room));
}

static bool is_address_taken(const hp_diff *diff, const hp_atom *function) {
    HP_EACH (pair, &diff->pairs)
        HP_EACH (user, &(*pair)->after.atoms)
            HP_EACH (edge, &(*user)->edges)
                if (!edge->is_call && !edge->is_label && (*user)->kind != HP_ATOM_FRAME &&
                    hp_referent(diff, edge) == function)
                    return true;
    return hp_atom_is_pointed_to(function->twin);
}

hp_error *hp_may_replace_callers(hp_diff *diff, const hp_atom *function, bool *may) {
    const char *obstacle = NULL;
    if (hp_atom_is_global(function) || hp_atom_is_global(function->twin))
        HP_TRY(hp_ask_for_users(diff, function, &obstacle));
    if (!obstacle && is_address_taken(diff, function))
        obstacle = "the process may hold pointers to it";
    *may = !obstacle;
    if (obstacle)
        hp_add_refusal(diff, hp_format(diff->arena,
                                       "%s is too short for a jump, or at the end of a page, and "
                                       "replacing its callers is not enough, because %s",
                                       hp_atom_label(diff->arena, function), obstacle));
    return NULL;
}
