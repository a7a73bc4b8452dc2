/* An entry takes one b, behind any landing pad. Every instruction can hold that, so no entry needs
 * a trampoline. */
#include "arch/entry.h"

#include "arch/aarch64/words.h"

uint64_t hp_entry_address(const hp_instruction *first) {
    return first->is_landing_pad ? hp_next_address(first) : first->address;
}

hp_range hp_entry_bytes(uint64_t address) {
    return hp_span(address, HP_JUMP_SIZE);
}

hp_range hp_entry_surroundings(uint64_t address) {
    return hp_entry_bytes(address);
}

bool hp_entry_takes_jump(const hp_entry_room *room) {
    return room->end >= room->address + HP_JUMP_SIZE;
}

hp_range hp_trampoline_reach(const hp_entry_room *room) {
    (void)room;
    return (hp_range){0};
}

hp_range hp_trampoline_in(hp_range padding, uint64_t owner, uint64_t limit) {
    (void)padding, (void)owner, (void)limit;
    return (hp_range){0};
}

hp_entry_jump hp_choose_entry_jump(const hp_entry_room *room, uint64_t trampoline) {
    hp_entry_jump jump = {.form = hp_entry_takes_jump(room) ? HP_ENTRY_JUMP : HP_ENTRY_TOO_SHORT,
                          .overwritten = hp_entry_bytes(room->address),
                          .displaced = room->first.count > 0};
    (void)trampoline;
    if (!jump.displaced)
        jump.why_not_displaced = "its first instruction is unknown";
    else if (!hp_can_displace(room->first.items, 1))
        jump.why_not_displaced = "its first instruction cannot be moved";
    return jump;
}
