/* A fast first pass over a whole module, so that only a few functions need decoding. */
#include "arch/instruction.h"
#include "arch/x86_64/opcodes.h"

#include <string.h>

static bool is_short_transfer(uint8_t opcode) {
    return opcode == OP_SHORT_JUMP || (opcode & 0xf0) == OP_SHORT_BRANCH || (opcode & 0xfc) == 0xe0;
}

static bool is_long_transfer(const uint8_t *code, size_t at) {
    return code[at] == OP_CALL || code[at] == OP_JUMP ||
           (at > 0 && code[at - 1] == OP_ESCAPE && (code[at] & 0xf0) == OP_BRANCH);
}

static int64_t distance_at(const uint8_t *field) {
    int32_t distance = 0;
    memcpy(&distance, field, sizeof distance);
    return distance;
}

hp_error *hp_find_suspects(hp_arena *arena, const uint8_t *code, hp_range where,
                           const hp_ranges *targets, bool operands, hp_suspects *found) {
    if (targets->count == 0)
        return NULL;
    hp_range hull = {targets->items[0].start, targets->items[targets->count - 1].end};
    size_t size = hp_size(where);
    for (size_t at = 0; at + HP_SHORT_JUMP_SIZE <= size; at++) {
        uint64_t from = where.start + at;
        uint64_t readings[8];
        size_t count = 0;
        uint64_t near = from + HP_SHORT_JUMP_SIZE + (uint64_t)(int8_t)code[at + 1];
        if (hp_contains(hull, near) && is_short_transfer(code[at]))
            readings[count++] = near;
        if (at + HP_JUMP_SIZE <= size) {
            uint64_t far = from + HP_JUMP_SIZE + (uint64_t)distance_at(code + at + 1);
            if (operands) {
                /* An immediate of 1, 2 or 4 bytes may follow a displacement. */
                for (uint64_t trailing = 0; trailing <= 4; trailing += hp_max(trailing, 1))
                    readings[count++] = far + trailing;
                readings[count++] = hp_load(code + at + 1, 4);
                readings[count++] = hp_load(code + at + 1, hp_min(8, size - at - 1));
            } else if (hp_contains(hull, far) && is_long_transfer(code, at)) {
                readings[count++] = far;
            }
        }
        for (size_t i = 0; i < count; i++)
            if (hp_contains(hull, readings[i]) && hp_ranges_contain(targets, readings[i]))
                HP_PUSH(arena, found, (hp_suspect){from, readings[i]});
    }
    return NULL;
}
