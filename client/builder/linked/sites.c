/* Static keys and exception fix-ups are tables of places in the code, in a section of the program's
 * own naming. They are written in assembly, and have no symbols. */
#include "client/builder/linked/linked.h"

static void mark_place(hp_linked *linked, const hp_region *table, uint64_t address) {
    hp_piece *function = hp_piece_at(&linked->named, address);
    if (function && function->atom.kind == HP_ATOM_CODE && address > function->range.start &&
        hp_starts_instruction(&function->scan, address - function->range.start))
        function->listed_in = table->name;
}

void hp_find_listed_places(hp_linked *linked) {
    HP_EACH (region, &linked->regions) {
        size_t count = 0;
        if (region->kind < HP_REGION_CONSTANTS || !region->bytes ||
            !hp_is_table_section(region->name) || hp_is_harmless_table(region->name))
            continue;
        const hp_slot *slots = hp_slots_within(linked, region->range, &count);
        for (size_t i = 0; i < count; i++)
            if (!slots[i].symbol)
                mark_place(linked, region, slots[i].addend);
        for (uint64_t at = 0; at + HP_DISTANCE_SIZE <= hp_size(region->range);
             at += HP_DISTANCE_SIZE)
            if (!hp_piece_at(&linked->named, region->range.start + at))
                mark_place(linked, region,
                           region->range.start + at +
                               (uint64_t)hp_load_signed(region->bytes + at, HP_DISTANCE_SIZE));
    }
}
