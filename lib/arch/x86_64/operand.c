#include "arch/operand.h"

enum {
    FIELD_SIZE = 4,
    CALL = 0xe8,
    JUMP = 0xe9,
    ESCAPE = 0x0f,
    BRANCH = 0x80,
    LOAD = 0x8b,
    LEA = 0x8d,
    LOAD_IMMEDIATE = 0xb8,
    STORE_IMMEDIATE = 0xc7,
    REX = 0x40,
    REX_W = 8,
    REX_R = 4,
    REX_B = 1,
    MOD_RIP = 0x05,
    MOD_DISPLACEMENT = 0x80,
    MOD_REGISTER = 0xc0,
    USES_INDEX_BYTE = 4,
    NO_INDEX = 0x24,
};

bool hp_field_is_destination(const uint8_t *code, uint64_t offset) {
    /* The byte before a RIP-relative operand is 00xxx101, which none of these are. */
    return offset > 0 &&
           (code[offset - 1] == CALL || code[offset - 1] == JUMP ||
            (offset > 1 && code[offset - 2] == ESCAPE && (code[offset - 1] & 0xf0) == BRANCH));
}

int64_t hp_field_bias(const hp_instruction *instruction, uint64_t offset) {
    return instruction ? (int64_t)(hp_next_address(instruction) - offset) : FIELD_SIZE;
}

hp_detour hp_put_unlinked_jump(hp_buffer *code) {
    hp_put_integer(code, JUMP, 1);
    return (hp_detour){hp_put(code, NULL, FIELD_SIZE), R_X86_64_PLT32, -FIELD_SIZE};
}

/* `opcode reg, [reg + displacement]` */
static void put_through_itself(hp_buffer *code, unsigned wide, unsigned opcode, unsigned reg,
                               int64_t displacement) {
    unsigned low = reg & 7;
    hp_put_integer(code, REX | wide | (reg > 7 ? REX_R | REX_B : 0), 1);
    hp_put_integer(code, opcode, 1);
    hp_put_integer(code, MOD_DISPLACEMENT | low << 3 | low, 1);
    if (low == USES_INDEX_BYTE)
        hp_put_integer(code, NO_INDEX, 1);
    hp_put_integer(code, (uint64_t)displacement, FIELD_SIZE);
}

bool hp_detour_through_got(hp_buffer *code, const hp_instruction *instruction, int64_t addend,
                           hp_detour *detour) {
    const uint8_t *bytes = instruction->bytes;
    unsigned rex = (*bytes & 0xf0) == REX ? *bytes++ : 0;
    unsigned opcode = bytes[0];
    unsigned wide = REX_W;
    unsigned reg = rex & REX_B ? 8 : 0;
    if ((opcode == LOAD || opcode == LEA) && instruction->pc_relative) {
        reg = (rex & REX_R ? 8U : 0U) | (bytes[1] >> 3 & 7U);
        wide = rex & REX_W;
        addend += FIELD_SIZE;
    } else if ((opcode & ~7U) == LOAD_IMMEDIATE) {
        reg |= opcode & 7;
        opcode = LEA;
    } else if (opcode == STORE_IMMEDIATE && (bytes[1] & ~7U) == MOD_REGISTER) {
        reg |= bytes[1] & 7U;
        opcode = LEA;
    } else {
        return false;
    }
    uint8_t jump[HP_SITE_MAX];
    if (instruction->size > HP_JUMP_SIZE)
        hp_encode_nop(instruction->size - HP_JUMP_SIZE, jump + HP_JUMP_SIZE);
    if (!hp_encode_jump(instruction->address, hp_here(code), jump))
        return false;
    hp_put_at(code, instruction->address, jump, instruction->size);

    hp_put(code,
           (uint8_t[]){(uint8_t)(REX | REX_W | (reg > 7 ? REX_R : 0)), LOAD,
                       (uint8_t)((reg & 7) << 3 | MOD_RIP)},
           3);
    *detour = (hp_detour){hp_put(code, NULL, FIELD_SIZE), R_X86_64_GOTPCREL, -FIELD_SIZE};
    put_through_itself(code, wide, opcode, reg, addend);
    if (!hp_encode_jump(hp_here(code), hp_next_address(instruction), jump))
        return false;
    hp_put(code, jump, HP_JUMP_SIZE);
    return true;
}
