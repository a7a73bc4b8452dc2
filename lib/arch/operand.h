/* What a relocated field means to the instruction around it, in code that is not linked yet. */
#pragma once

#include "arch/instruction.h"

/* For a PC-relative field: whether it is where a direct call or jump goes. */
bool hp_field_is_destination(const uint8_t *code, uint64_t offset);
/* The number of bytes from such a field to the address that its distance is counted from.
 * `instruction` holds the field; pass NULL where no operand can follow the field. */
int64_t hp_field_bias(const hp_instruction *instruction, uint64_t offset);

/* A relocation that a detour needs. */
typedef struct {
    uint64_t offset;
    uint32_t type;
    int64_t addend;
} hp_detour;

/* Appends a jump to whatever its relocation names. */
hp_detour hp_put_unlinked_jump(hp_buffer *code);

/* An executable's code counts on the linker to bring a library's variables within reach. This
 * rewrites an instruction that uses one, or takes its address, to go through the GOT, by way of
 * code that it appends. False where it cannot. */
bool hp_detour_through_got(hp_buffer *code, const hp_instruction *instruction, uint64_t offset,
                           int64_t addend, hp_detour *detour);
