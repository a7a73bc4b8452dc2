#include "arch/sequence.h"

#include <string.h>

static const uint8_t self_jump[] = {0xeb, 0xfe};

static bool in_one_word(hp_range range) {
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

hp_sequence hp_sequence_for(const hp_write *write) {
    if (in_one_word(hp_changed_bytes(write)))
        return HP_ATOMIC_WORD;
    /* A two-byte store that crosses a word can tear, even when locked. */
    if (write->is_code && in_one_word(hp_span(write->address, sizeof self_jump)))
        return HP_SPINLOCK_JUMP;
    return HP_STOPPED_WRITE;
}

const char *hp_sequence_name(hp_sequence sequence) {
    static const char *const names[] = {"atomic-word", "spinlock-jump", "stopped-write"};
    return names[sequence];
}

/* `part` lies in one word; `before` and `after` begin at `origin`. */
static hp_store store_of(hp_range part, uint64_t origin, const uint8_t *before,
                         const uint8_t *after) {
    hp_store store = {.word = hp_align_down(part.start, 8)};
    for (uint64_t address = part.start; address < part.end; address++) {
        uint64_t shift = address % 8 * 8;
        store.mask |= UINT64_C(0xff) << shift;
        store.before |= (uint64_t)before[address - origin] << shift;
        store.after |= (uint64_t)after[address - origin] << shift;
    }
    return store;
}

size_t hp_plan_stores(const hp_write *write, hp_store stores[HP_MAX_STORES]) {
    hp_range whole = hp_span(write->address, write->size);
    hp_range changed = hp_changed_bytes(write);
    hp_sequence sequence = hp_sequence_for(write);
    if (sequence == HP_STOPPED_WRITE)
        return 0;
    if (sequence == HP_ATOMIC_WORD) {
        /* Unchanged bytes of the site are compared too: a variable must match as a whole. */
        hp_range word = hp_span(hp_align_down(hp_min(changed.start, whole.end - 1), 8), 8);
        stores[0] = store_of(hp_intersect(word, whole), whole.start, write->before, write->after);
        return 1;
    }
    size_t count = 0;
    hp_range head = hp_span(whole.start, sizeof self_jump);
    stores[count++] = store_of(head, whole.start, write->before, self_jump);
    for (uint64_t at = head.end; at < changed.end; at = hp_align_up(at + 1, 8)) {
        hp_range part = {at, hp_min(hp_align_up(at + 1, 8), changed.end)};
        stores[count++] = store_of(part, whole.start, write->before, write->after);
    }
    stores[count++] = store_of(head, whole.start, self_jump, write->after);
    return count;
}

bool hp_is_self_jump(const uint8_t *bytes, size_t size) {
    return size >= sizeof self_jump && memcmp(bytes, self_jump, sizeof self_jump) == 0;
}
