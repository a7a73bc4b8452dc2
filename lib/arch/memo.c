#include "arch/memo.h"

#include <string.h>

enum {
    SLOT_COUNT = 1 << 17,
    MAX_KNOWN = 1 << 14 /* under 4 MiB */
};

const hp_instruction *hp_memo_find(const hp_memo *memo, const uint8_t *bytes, size_t size,
                                   uint64_t address) {
    size_t index = memo->slots ? memo->slots[address % SLOT_COUNT] : 0;
    const hp_instruction *known = index < memo->known.count ? &memo->known.items[index] : NULL;
    return known && known->address == address && known->size <= size &&
                   memcmp(known->bytes, bytes, known->size) == 0
               ? known
               : NULL;
}

hp_error *hp_memo_add(hp_memo *memo, const hp_instruction *instruction) {
    if (!memo->slots)
        HP_NEW(memo->arena, memo->slots, SLOT_COUNT);
    if (memo->known.count == MAX_KNOWN)
        memo->known.count = 0;
    memo->slots[instruction->address % SLOT_COUNT] = (uint16_t)memo->known.count;
    HP_PUSH(memo->arena, &memo->known, *instruction);
    return NULL;
}
