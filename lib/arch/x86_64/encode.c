/* The bytes of an edited site. Each result is one instruction, as long as the one it replaces, so
 * that no thread can come to rest in the middle of it. */
#include "arch/instruction.h"
#include "arch/x86_64/opcodes.h"

#include <string.h>

hp_range hp_reach(uint64_t address) {
    /* A little short of 2 GiB, to leave room for offsets within an instruction or object. */
    const uint64_t distance = (UINT64_C(1) << 31) - (UINT64_C(1) << 20);
    return (hp_range){address > distance ? address - distance : 0, hp_span(address, distance).end};
}

hp_range hp_reach_of_operand(uint64_t address) {
    return hp_reach(address);
}

const char *hp_reach_text(const hp_instruction *instruction) {
    return instruction->relative.size == 1 ? "a short jump reaches 127 bytes at most"
                                           : "it is more than " HP_REACH_TEXT " away";
}

const char *hp_field_text(hp_arena *arena, const hp_instruction *instruction, bool is_immediate) {
    hp_field field = is_immediate ? instruction->immediate : instruction->displacement;
    return hp_format(arena, "the field has %u bits%s", field.size * 8U,
                     is_immediate && field.size == instruction->operand_size ? "" : ", signed");
}

bool hp_can_hold_jump(const hp_instruction *instruction) {
    return instruction->size >= HP_JUMP_SIZE;
}

hp_field hp_jump_field(void) {
    return (hp_field){.size = HP_JUMP_SIZE};
}

static bool set_field(const hp_instruction *old, hp_field field, int64_t value, uint8_t *out) {
    if (field.size == 0 || !hp_fits_signed(value, field.size))
        return false;
    memcpy(out, old->bytes, old->size);
    memcpy(out + field.offset, &value, field.size);
    return true;
}

bool hp_encode_target(const hp_instruction *old, uint64_t target, uint8_t *out) {
    return set_field(old, old->pc_relative ? old->displacement : old->relative,
                     (int64_t)(target - hp_next_address(old)), out);
}

bool hp_encode_displacement(const hp_instruction *old, int64_t value, uint8_t *out) {
    return set_field(old, old->displacement, value, out);
}

bool hp_encode_immediate(const hp_instruction *old, int64_t value, uint8_t *out) {
    /* The processor sign-extends the field to the operand, where 0xffffffff and -1 are the same. */
    return hp_fits(value, old->operand_size) &&
           set_field(old, old->immediate, hp_load_signed(&value, old->operand_size), out);
}

bool hp_encode_always(const hp_instruction *old, uint8_t *out) {
    if (old->relative.size == 0 || (old->flow == HP_FLOW_BRANCH && hp_condition_of(old) < 0))
        return false;
    memcpy(out, old->bytes, old->size);
    memset(out, OP_IGNORED_PREFIX, old->relative.offset);
    out[old->relative.offset - 1] = old->relative.size == 1 ? OP_SHORT_JUMP : OP_JUMP;
    return true;
}

void hp_encode_nop(size_t size, uint8_t *out) {
    static const uint8_t nops[][8] = {
        {0x90},
        {0x66, 0x90},
        {0x0f, 0x1f, 0x00},
        {0x0f, 0x1f, 0x40, 0x00},
        {0x0f, 0x1f, 0x44, 0x00, 0x00},
        {0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00},
        {0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00},
        {0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00},
    };
    size_t body = hp_min(size, HP_COUNT(nops));
    memset(out, 0x66, size - body);
    memcpy(out + size - body, nops[body - 1], body);
}

static bool encode_relative(uint8_t opcode, size_t size, uint64_t address, uint64_t target,
                            uint8_t *out) {
    int64_t distance = (int64_t)(target - address - size);
    if (!hp_fits_signed(distance, size - 1))
        return false;
    out[0] = opcode;
    memcpy(out + 1, &distance, size - 1);
    return true;
}

bool hp_encode_jump(uint64_t address, uint64_t target, uint8_t *out) {
    return encode_relative(OP_JUMP, HP_JUMP_SIZE, address, target, out);
}

bool hp_encode_short_jump(uint64_t address, uint64_t target, uint8_t *out) {
    return encode_relative(OP_SHORT_JUMP, HP_SHORT_JUMP_SIZE, address, target, out);
}

void hp_encode_trap(uint8_t *out) {
    out[0] = OP_ESCAPE;
    out[1] = 0x0b;
}

int hp_condition_of(const hp_instruction *branch) {
    if (branch->relative.size == 0)
        return -1;
    uint8_t opcode = branch->bytes[branch->relative.offset - 1];
    uint8_t family = branch->relative.size == 1 ? OP_SHORT_BRANCH : OP_BRANCH;
    return (opcode & 0xf0) == family ? opcode & 0x0f : -1;
}
