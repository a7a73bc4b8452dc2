/* What the write sequences of all architectures share. */
#include "arch/sequence.h"

bool hp_is_in_one_word(hp_range range) {
    return hp_size(range) == 0 || range.start / 8 == (range.end - 1) / 8;
}

hp_range hp_changed_bytes(const hp_write *write) {
    size_t first = 0;
    size_t end = write->size;
    while (first < end && write->before[first] == write->after[first])
        first++;
    while (first < end && write->before[end - 1] == write->after[end - 1])
        end--;
    return (hp_range){write->address + first, write->address + end};
}

const char *hp_sequence_name(hp_sequence sequence) {
    static const char *const names[] = {"atomic-word", "spinlock-jump", "stopped-write"};
    return names[sequence];
}

hp_store hp_store_of(hp_range part, uint64_t origin, const uint8_t *before, const uint8_t *after) {
    hp_store store = {.word = hp_align_down(part.start, 8)};
    for (uint64_t address = part.start; address < part.end; address++) {
        size_t at = address % 8;
        ((uint8_t *)&store.mask)[at] = UINT8_MAX;
        ((uint8_t *)&store.before)[at] = before[address - origin];
        ((uint8_t *)&store.after)[at] = after[address - origin];
    }
    return store;
}

/* Unchanged bytes of the site are compared too: a variable must match as a whole. */
hp_store hp_atomic_store(const hp_write *write) {
    hp_range whole = hp_span(write->address, write->size);
    uint64_t first = hp_min(hp_changed_bytes(write).start, whole.end - 1);
    return hp_store_of(hp_intersect(hp_span(hp_align_down(first, 8), 8), whole), whole.start,
                       write->before, write->after);
}
