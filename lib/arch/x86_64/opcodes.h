/* Encodings that several files of this back end share. */
#pragma once

#include "arch/pads.h"

enum {
    OP_ESCAPE = 0x0f,
    OP_IGNORED_PREFIX = 0x2e,
    OP_SHORT_BRANCH = 0x70,
    OP_BRANCH = 0x80, /* after OP_ESCAPE */
    OP_RETURN = 0xc3,
    OP_BREAKPOINT = 0xcc,
    OP_CALL = 0xe8,
    OP_JUMP = 0xe9,
    OP_SHORT_JUMP = 0xeb,
};

#define EMIT(code, ...)                                                                            \
    hp_put(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* The condition code of a conditional jump; -1 for loop, jrcxz and xbegin, which do more. */
int hp_condition_of(const hp_instruction *branch);

bool hp_encode_short_jump(uint64_t address, uint64_t target, uint8_t *out);

/* The 32-bit distance that ends an instruction. The target lies in the same area. */
void hp_emit_distance(hp_buffer *code, uint64_t target);

/* Adds an .eh_frame entry for `range`, whose program starts from the state at a function's entry.
 */
void hp_emit_frame(hp_buffer *frames, hp_range range, const uint8_t *program, size_t size);

/* Position-independent code from templates.S, followed by the constants that it reads. */
typedef struct {
    uint32_t size;         /* of the code */
    uint32_t program_size; /* of the call-frame program that follows the code */
    uint8_t bytes[];
} hp_template;

/* Returns the address of the copy. `frames` may be NULL. */
uint64_t hp_emit_template(hp_buffer *code, hp_buffer *frames, const hp_template *template,
                          const uint64_t *constants, size_t count);
