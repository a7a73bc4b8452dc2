/* The instructions that were decoded last. Each step of planning decodes the same code again, and
 * to find an instruction here takes a small part of the time. */
#pragma once

#include "arch/instruction.h"

typedef struct {
    hp_arena *arena;
    hp_instructions known;
    uint16_t *slots; /* by address: an index into `known`, which may have been reused since */
} hp_memo;

/* The instruction that was decoded at this address, if these bytes still begin with it; or NULL. */
const hp_instruction *hp_memo_find(const hp_memo *memo, const uint8_t *bytes, size_t size,
                                   uint64_t address);
hp_error *hp_memo_add(hp_memo *memo, const hp_instruction *instruction);
