/* Floating-point values in data slots of 4, 8 or 16 bytes. */
#pragma once

#include "patch/sites/planned.h"

/* The words that the slot holds when it has this value. */
hp_error *hp_evaluate_real(hp_program *program, const hp_planned *planned,
                           const hp_operand *operand, hp_values *values);
const char *hp_show_real(hp_arena *arena, const void *bytes, size_t size);
