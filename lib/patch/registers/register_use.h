/* Which scratch registers code changes, and which it counts on. */
#pragma once

#include "program/code.h"

/* What a compiler that could see the function knew it to change: with all it calls, or everything
 * if it calls what the compiler could not see. Errs towards less. */
hp_error *hp_known_clobbers(hp_program *program, uint64_t function, hp_register_set *clobbers,
                            bool *does_nothing);

typedef struct {
    hp_register_set clobbers;  /* errs towards more */
    hp_register_set mentions;  /* by its own instructions */
    hp_addresses always_calls; /* before its first branch */
} hp_effects;

/* `unwritten` is code that is not in the target yet. */
hp_error *hp_possible_effects(hp_program *program, const hp_buffer *unwritten, uint64_t function,
                              hp_effects *effects);

/* A caller, decoded once for all its calls. */
typedef struct {
    hp_function function;
    hp_instructions body;
    bool is_complete;
    bool calls_out; /* so its own callers expect nothing of it, and align the stack for it */
    uint8_t vector_size;
    hp_register_set *defined, *needed; /* before each instruction */
} hp_caller_flow;

hp_error *hp_analyse_caller(hp_program *program, hp_arena *arena, const hp_function *function,
                            hp_caller_flow *flow);
/* The registers that may hold a value before the call, and that may be read after it. */
void hp_around_call(const hp_caller_flow *flow, uint64_t call, hp_register_set *before,
                    hp_register_set *after);
