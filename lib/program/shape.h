/* What can be told about generated code from its instructions alone. */
#pragma once

#include "program/code.h"

/* Decodes from the start of the range to the first return or jump that no branch leads past, and
 * sets `end` behind it. False if decoding fails, or leaves the range, before that. */
bool hp_follow_code(const hp_program *program, hp_range range, uint64_t *end);

/* A checksum of the code without its operands and literals, which runtimes change as they go. */
uint32_t hp_shape_of(const hp_program *program, hp_range range);

typedef struct {
    bool arrives;         /* `to` is reached, with the stack and the return address untouched */
    bool keeps_arguments; /* no argument register changes on the way */
    bool tests;           /* there is a branch on the way */
    bool keeps_branch;    /* one of those branches stays within the method */
    bool ends_in_padding; /* the last instruction before `to` is a no-op */
} hp_passage;

/* Follows the code from one entry of a method to a later one. It takes jumps only within `method`.
 */
hp_passage hp_passage_to(const hp_program *program, hp_range method, uint64_t from, uint64_t to);
/* Whether a call could go to this address within the function. */
bool hp_could_be_entry(const hp_program *program, hp_range function, uint64_t address);
