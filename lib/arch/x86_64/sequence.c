#include "arch/sequence.h"

#include <string.h>

static const uint8_t self_jump[] = {0xeb, 0xfe};

hp_sequence hp_sequence_for_field(const hp_write *site, hp_range field) {
    if (hp_is_in_one_word(field))
        return HP_ATOMIC_WORD;
    /* A two-byte store that crosses a word can tear, even when locked. */
    if (site->is_code && hp_is_in_one_word(hp_span(site->address, sizeof self_jump)))
        return HP_SPINLOCK_JUMP;
    return HP_STOPPED_WRITE;
}

hp_sequence hp_sequence_for(const hp_write *write) {
    return hp_sequence_for_field(write, hp_changed_bytes(write));
}

size_t hp_plan_stores(const hp_write *write, hp_store stores[HP_MAX_STORES]) {
    hp_range whole = hp_span(write->address, write->size);
    hp_range changed = hp_changed_bytes(write);
    hp_sequence sequence = hp_sequence_for(write);
    if (sequence == HP_STOPPED_WRITE)
        return 0;
    if (sequence == HP_ATOMIC_WORD) {
        stores[0] = hp_atomic_store(write);
        return 1;
    }
    size_t count = 0;
    hp_range head = hp_span(whole.start, sizeof self_jump);
    stores[count++] = hp_store_of(head, whole.start, write->before, self_jump);
    for (uint64_t at = head.end; at < changed.end; at = hp_align_up(at + 1, 8)) {
        hp_range part = {at, hp_min(hp_align_up(at + 1, 8), changed.end)};
        stores[count++] = hp_store_of(part, whole.start, write->before, write->after);
    }
    stores[count++] = hp_store_of(head, whole.start, self_jump, write->after);
    return count;
}

bool hp_is_self_jump(const uint8_t *bytes, size_t size) {
    return size >= sizeof self_jump && memcmp(bytes, self_jump, sizeof self_jump) == 0;
}
