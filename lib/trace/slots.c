/* Room for the short stub, in executable bytes that the target does not use. */
#include "trace/borrow.h"

#include <string.h>

static const uint8_t zeros[HP_MIN_PAGE];

hp_error *hp_find_stub_slots(const hp_process *process, const hp_ranges *spare, uint64_t *free_slot,
                             hp_ranges *stale) {
    size_t size = hp_syscall_stub_size();
    uint64_t found = 0;
    HP_EACH (range, spare) {
        uint8_t bytes[HP_MIN_PAGE];
        uint64_t start = hp_align_up(range->start, 8);
        size_t count = hp_read_some(process, start, bytes,
                                    hp_min(sizeof bytes, hp_size((hp_range){start, range->end})));
        /* The stub reads constants from its own bytes. */
        bool wants_slot =
            free_slot && !found && count >= size && hp_any_thread_can_read(process, start);
        for (size_t at = 0; at + size <= count; at += size) {
            if (hp_load(bytes + at, 8) == HP_STUB_MARK)
                HP_PUSH(process->arena, stale, hp_span(start + at, size));
            else if (wants_slot && !found && memcmp(bytes + at, zeros, size) == 0)
                found = start + at;
        }
    }
    if (free_slot)
        *free_slot = found;
    return NULL;
}

hp_error *hp_wipe(const hp_process *process, hp_range range) {
    /* The end is wiped first, so that a half-wiped stub still has its mark. */
    while (hp_size(range)) {
        uint64_t start = hp_max(range.start, hp_align_down(range.end - 1, HP_MIN_PAGE));
        HP_TRY(hp_write_verified(process, start, zeros, range.end - start));
        range.end = start;
    }
    return NULL;
}
