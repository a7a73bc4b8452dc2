#include "arch/operand.h"

#include <string.h>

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
    REGISTER_FIELD = 0x38,
    STACK_POINTER = 4, /* as an operand's base, it says that an index byte follows */
    NO_BASE = 5,
    RSI = 6,
    RDI = 7,
    PUSH = 0x50,
    POP = 0x58,
    RED_ZONE = 128,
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
    return (hp_detour){hp_put(code, NULL, FIELD_SIZE), R_X86_64_PLT32, .addend = -FIELD_SIZE};
}

static hp_detour put_got_load(hp_buffer *code, unsigned reg) {
    hp_put_integer(code, REX | REX_W | (reg > 7 ? REX_R : 0), 1);
    hp_put_integer(code, LOAD, 1);
    hp_put_integer(code, (reg & 7) << 3 | MOD_RIP, 1);
    return (hp_detour){hp_put(code, NULL, FIELD_SIZE), R_X86_64_GOTPCREL, .addend = -FIELD_SIZE};
}

/* Adds with `lea`, which leaves the flags alone. */
static void put_addition(hp_buffer *code, unsigned reg, int64_t amount) {
    unsigned low = reg & 7;
    hp_put_integer(code, REX | REX_W | (reg > 7 ? REX_R | REX_B : 0), 1);
    hp_put_integer(code, LEA, 1);
    hp_put_integer(code, MOD_DISPLACEMENT | low << 3 | low, 1);
    if (low == STACK_POINTER)
        hp_put_integer(code, NO_INDEX, 1);
    hp_put_integer(code, (uint64_t)amount, FIELD_SIZE);
}

/* Replaces `mov reg, address` with a load from the GOT. */
static bool put_address_load(hp_buffer *code, const hp_instruction *instruction, int64_t addend,
                             hp_detour *detour) {
    const uint8_t *bytes = instruction->bytes;
    unsigned rex = (*bytes & 0xf0) == REX ? *bytes++ : 0;
    bool is_short = (bytes[0] & ~7U) == LOAD_IMMEDIATE;
    if (!is_short && (bytes[0] != STORE_IMMEDIATE || (bytes[1] & ~7U) != MOD_REGISTER))
        return false;
    unsigned reg = (rex & REX_B ? 8U : 0U) | (bytes[is_short ? 0 : 1] & 7U);
    *detour = put_got_load(code, reg);
    put_addition(code, reg, addend);
    return true;
}

/* Emits the instruction with a base register in place of its address. That register is loaded from
 * the GOT, and saved below the red zone meanwhile. */
static bool put_rebased(hp_buffer *code, const hp_instruction *instruction, int64_t addend,
                        hp_detour *detour) {
    const hp_field *field = &instruction->displacement;
    uint8_t bytes[HP_SITE_MAX];
    memcpy(bytes, instruction->bytes, sizeof bytes);
    unsigned reg = (instruction->reads | instruction->writes) & 1U << RSI ? RDI : RSI;
    if (instruction->flow != HP_FLOW_NEXT ||
        (instruction->reads | instruction->writes) & 1U << reg || instruction->uses_stack)
        return false;
    uint8_t *last = &bytes[field->offset - 1];
    if (instruction->pc_relative) {
        addend += instruction->size - field->offset;
        *last = (uint8_t)((*last & REGISTER_FIELD) | MOD_DISPLACEMENT | reg);
    } else if ((*last & 7) == NO_BASE && (last[-1] & ~REGISTER_FIELD) == STACK_POINTER &&
               !instruction->has_base) {
        last[-1] |= MOD_DISPLACEMENT;
        *last = (uint8_t)((*last & ~7U) | reg);
    } else {
        return false;
    }
    int32_t displacement = (int32_t)addend;
    memcpy(bytes + field->offset, &displacement, sizeof displacement);
    put_addition(code, STACK_POINTER, -RED_ZONE);
    hp_put_integer(code, PUSH | reg, 1);
    *detour = put_got_load(code, reg);
    hp_put(code, bytes, instruction->size);
    hp_put_integer(code, POP | reg, 1);
    put_addition(code, STACK_POINTER, RED_ZONE);
    return true;
}

bool hp_detour_through_got(hp_buffer *code, const hp_instruction *instruction, uint64_t offset,
                           int64_t addend, hp_detours *detours) {
    uint8_t jump[HP_SITE_MAX];
    detours->count = 1;
    bool is_memory = instruction->displacement.size &&
                     offset == instruction->address + instruction->displacement.offset;
    if (instruction->size > HP_JUMP_SIZE)
        hp_encode_nop(instruction->size - HP_JUMP_SIZE, jump + HP_JUMP_SIZE);
    if (!hp_encode_jump(instruction->address, hp_here(code), jump) ||
        !(is_memory ? put_rebased : put_address_load)(code, instruction, addend, detours->items))
        return false;
    hp_put_at(code, instruction->address, jump, instruction->size);
    if (!hp_encode_jump(hp_here(code), hp_next_address(instruction), jump))
        return false;
    hp_put(code, jump, HP_JUMP_SIZE);
    return true;
}

bool hp_reaches_too_little(uint32_t relocation_type) {
    (void)relocation_type;
    return false;
}

bool hp_detour_to_address(hp_buffer *code, uint64_t offset, hp_detours *detours) {
    (void)code, (void)offset, (void)detours;
    return false;
}
