/* Bytes between functions that no thread ever runs, so that a jump can be put there. */
#pragma once

#include "program/code.h"

/* The no-ops behind a function, and the gap behind its section if it is the last. Empty if the
 * function runs on into them. */
hp_range hp_padding_after(hp_program *program, const hp_function *function);

typedef struct {
    hp_range range;
    uint64_t owner; /* the start of the code before it */
} hp_padding;

typedef HP_VECTOR(hp_padding) hp_paddings;

/* Adds the padding in and around the range, in ascending order. Generated code has none to offer,
 * because its runtime may free it. */
hp_error *hp_find_padding(hp_program *program, hp_arena *arena, hp_range range, hp_paddings *found);
