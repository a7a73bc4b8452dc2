/* An entry takes a 5-byte jump, or a 2-byte hop to a trampoline. Either may cover several
 * instructions. */
#include "arch/entry.h"

#include "arch/x86_64/opcodes.h"

enum {
    LANDING_PAD_SIZE = 4
};

uint64_t hp_entry_address(const hp_instruction *first) {
    return first->is_landing_pad ? hp_next_address(first) : first->address;
}

hp_range hp_entry_bytes(uint64_t address) {
    return hp_span(address, HP_JUMP_SIZE);
}

static hp_range hop_reach(uint64_t address) {
    return hp_span(address + HP_SHORT_JUMP_SIZE + (uint64_t)INT8_MIN, UINT8_MAX + 1);
}

hp_range hp_entry_surroundings(uint64_t address) {
    uint64_t distance = 2 * hp_size(hop_reach(address));
    return (hp_range){address - hp_min(address, distance), address + distance};
}

static bool in_one_page(uint64_t address, size_t size) {
    return address % hp_page_size() + size <= hp_page_size();
}

/* A write across two pages can be cut short when the tracer dies. Within one instruction, a
 * self-jump in the first two bytes guards the rest. */
static bool jump_can_be_written(const hp_entry_room *room) {
    return in_one_page(room->address, HP_JUMP_SIZE) ||
           (in_one_page(room->address, HP_SHORT_JUMP_SIZE) && room->first.count &&
            room->first.items[0].size >= HP_JUMP_SIZE);
}

static hp_entry_form form_without_trampoline(const hp_entry_room *room) {
    uint64_t end = room->address + HP_JUMP_SIZE;
    if (room->end < end)
        return HP_ENTRY_TOO_SHORT;
    if (room->must_keep < end)
        return HP_ENTRY_ENTERED_WITHIN;
    return jump_can_be_written(room) ? HP_ENTRY_JUMP : HP_ENTRY_ACROSS_PAGES;
}

bool hp_entry_takes_jump(const hp_entry_room *room) {
    return form_without_trampoline(room) == HP_ENTRY_JUMP;
}

hp_range hp_trampoline_reach(const hp_entry_room *room) {
    uint64_t usable = hp_min(room->end, hp_min(room->must_keep, room->would_keep)) - room->address;
    bool jump_fits = usable >= HP_JUMP_SIZE && jump_can_be_written(room);
    bool hop_fits = usable >= HP_SHORT_JUMP_SIZE && in_one_page(room->address, HP_SHORT_JUMP_SIZE);
    return hop_fits && !jump_fits ? hop_reach(room->address) : (hp_range){0};
}

hp_range hp_trampoline_in(hp_range padding, uint64_t owner, uint64_t limit) {
    uint64_t lowest = hp_max(padding.start, owner + LANDING_PAD_SIZE + HP_JUMP_SIZE);
    for (uint64_t end = padding.end; end >= lowest + HP_JUMP_SIZE; end -= HP_JUMP_SIZE)
        if (end - HP_JUMP_SIZE < limit && in_one_page(end - HP_JUMP_SIZE, HP_JUMP_SIZE))
            return (hp_range){end - HP_JUMP_SIZE, end};
    return (hp_range){0};
}

static const char *why_not_displaced(const hp_entry_room *room, const hp_entry_jump *jump) {
    const hp_instruction *first = room->first.items;
    size_t count = jump->displaced;
    if (jump->needs_idle_function)
        return "it branches into its own first bytes";
    if (!count || (!room->is_decoded && hp_next_address(&first[count - 1]) < jump->overwritten.end))
        return "capstone cannot decode its first instructions";
    /* A displaced call pushes its return address by hand, which a shadow stack rejects. */
    if (room->has_shadow_stack && hp_is_call(&first[count - 1]))
        return "it begins with a call, and the process has a shadow stack";
    return hp_can_displace(first, count) ? NULL : "its first instructions cannot be moved";
}

hp_entry_jump hp_choose_entry_jump(const hp_entry_room *room, uint64_t trampoline) {
    hp_entry_jump jump = {.form = form_without_trampoline(room),
                          .overwritten = hp_entry_bytes(room->address)};
    if (trampoline && hp_encode_short_jump(room->address, trampoline, jump.hop)) {
        jump.form = HP_ENTRY_HOP;
        jump.overwritten = hp_span(room->address, HP_SHORT_JUMP_SIZE);
    }
    HP_EACH (one, &room->first)
        jump.displaced += one->address < jump.overwritten.end;
    jump.is_split = !jump.displaced || room->first.items[0].size < hp_size(jump.overwritten);
    jump.needs_idle_function = room->would_keep < jump.overwritten.end;
    jump.why_not_displaced = why_not_displaced(room, &jump);
    return jump;
}
