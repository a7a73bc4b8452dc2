/* What can be told about generated code from its instructions alone. */
#pragma once

#include "program/code.h"

/* Where the code that begins at the start of the range ends: no branch leads further. False if it
 * cannot be decoded that far. */
bool hp_follow_code(const hp_program *program, hp_range range, uint64_t *end);

/* A checksum of the instructions without their operands, which runtimes change as they go. */
uint32_t hp_shape_of(const hp_program *program, hp_range range);

typedef struct {
    bool arrives; /* with the stack as it was, and no call on the way */
    bool keeps_arguments;
    bool tests;        /* there is a branch on the way */
    bool keeps_branch; /* one that stays within the method */
    bool ends_in_padding;
} hp_passage;

/* The way from one entry to a later one. Jumps count only within `method`. */
hp_passage hp_passage_to(const hp_program *program, hp_range method, uint64_t from, uint64_t to);
/* Whether a call could go to this address within the function. */
bool hp_could_be_entry(const hp_program *program, hp_range function, uint64_t address);
