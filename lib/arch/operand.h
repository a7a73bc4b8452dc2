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
    bool is_base; /* see hp_detour_to_address */
} hp_detour;

typedef struct {
    hp_detour items[4];
    size_t count;
} hp_detours;

/* Appends a jump to whatever its relocation names. */
hp_detour hp_put_unlinked_jump(hp_buffer *code);

/* An executable's code counts on the linker to bring a library's variables within reach. This
 * rewrites an instruction that uses one, or takes its address, to go through the GOT, by way of
 * code that it appends. False where it cannot. */
bool hp_detour_through_got(hp_buffer *code, const hp_instruction *instruction, uint64_t offset,
                           int64_t addend, hp_detours *detours);

/* Whether a field of this type may not get from a patch to the module that it belongs to. */
bool hp_reaches_too_little(uint32_t relocation_type);
/* Rewrites the instruction that has such a field, or a movable hp_offset, to use an address at any
 * distance. The relocations that are marked `is_base` put back the address that the offset was
 * added to. */
bool hp_detour_to_address(hp_buffer *code, uint64_t offset, hp_detours *detours);
