/* Decoding instructions, and encoding the edits that sites can take. */
#pragma once

#include "arch/arch.h"

typedef enum {
    HP_FLOW_NEXT,
    HP_FLOW_CALL,
    HP_FLOW_JUMP,
    HP_FLOW_BRANCH,
    HP_FLOW_INDIRECT_CALL,
    HP_FLOW_INDIRECT_JUMP,
    HP_FLOW_RETURN,
    HP_FLOW_TRAP,
} hp_flow;

/* Where an operand lies in the instruction. A size of 0 means that there is none. */
typedef struct {
    uint8_t offset, size;
    int64_t value;
} hp_field;

/* One bit for each register that a callee may clobber. */
typedef uint64_t hp_register_set;

typedef struct {
    uint64_t address;
    uint8_t size;
    uint8_t bytes[HP_SITE_MAX];
    char text[96];
    hp_flow flow;
    uint64_t target; /* of a direct call, jump or branch, or of a PC-relative operand */
    hp_field relative, immediate, displacement;
    uint8_t operand_size;
    bool pc_relative;
    bool is_nop;
    bool is_padding;      /* what linkers put between functions */
    bool is_landing_pad;  /* must stay the first instruction of a function */
    int loads_register;   /* with a full-width constant; 0 for none */
    int through_register; /* of an indirect call or jump; 0 for none */
    hp_register_set reads, writes;
    hp_register_set overwrites; /* written without regard to the old value */
    uint8_t vector_size;        /* of its widest vector operand */
} hp_instruction;

typedef struct hp_decoder hp_decoder;

hp_error *hp_decoder_new(hp_arena *arena, hp_decoder **decoder);
bool hp_decode(hp_decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
               hp_instruction *instruction);

static inline uint64_t hp_next_address(const hp_instruction *instruction) {
    return instruction->address + instruction->size;
}

static inline bool hp_falls_through(const hp_instruction *instruction) {
    hp_flow flow = instruction->flow;
    return flow != HP_FLOW_JUMP && flow != HP_FLOW_INDIRECT_JUMP && flow != HP_FLOW_RETURN &&
           flow != HP_FLOW_TRAP;
}

/* Whether it moves the stack pointer, or addresses memory through it. */
bool hp_uses_stack(const hp_instruction *instruction);

/* Whether it only computes its memory operand's address. */
bool hp_takes_address(const hp_instruction *instruction);
/* Go preempts no goroutine within the sequence that this instruction begins. */
bool hp_is_go_stack_check(const hp_instruction *instruction);

/* Each fills `out` with one instruction of the old one's size, or returns false where the value
 * does not fit. */
bool hp_encode_target(const hp_instruction *old, uint64_t target, uint8_t *out);
bool hp_encode_always(const hp_instruction *old, uint8_t *out);
bool hp_encode_immediate(const hp_instruction *old, int64_t value, uint8_t *out);
bool hp_encode_displacement(const hp_instruction *old, int64_t value, uint8_t *out);
void hp_encode_nop(size_t size, uint8_t *out);

/* These write HP_JUMP_SIZE, HP_SHORT_JUMP_SIZE and HP_TRAP_SIZE bytes. */
bool hp_encode_jump(uint64_t address, uint64_t target, uint8_t *out);
bool hp_encode_short_jump(uint64_t address, uint64_t target, uint8_t *out);
void hp_encode_trap(uint8_t *out);

/* Bytes that could be a reference. `from` is somewhere within the instruction, if it is one. */
typedef struct {
    uint64_t from, target;
} hp_suspect;

typedef HP_VECTOR(hp_suspect) hp_suspects;

/* Finds, without decoding, all that could be a direct call or jump into `targets` (merged), and
 * with `operands` a PC-relative or absolute reference too. */
hp_error *hp_find_suspects(hp_arena *arena, const uint8_t *code, hp_range where,
                           const hp_ranges *targets, bool operands, hp_suspects *found);
