/* Which scratch registers a function changes: as its compiler knew it, and as it really runs. */
#pragma once

#include "program/code.h"

typedef struct {
    hp_register_set clobbers; /* errs towards fewer */
    bool does_nothing;        /* it only returns */
    bool has_unwind_table;
    uint64_t stack_reach; /* the most that hp_stack_reach gives for its code */
} hp_promise;

/* What a compiler that saw the unpatched function knew it to change, with all that it calls. That
 * is every register if it calls something that the compiler could not see. */
hp_error *hp_find_promise(hp_program *program, uint64_t function, hp_promise *promise);

/* A place in the program's code from which a patch sends execution elsewhere. */
typedef struct {
    uint64_t address;     /* of the overwritten instruction */
    uint64_t destination; /* 0 if unknown, or not yet in the target */
} hp_diversion;

typedef HP_VECTOR(hp_diversion) hp_diversions;

typedef struct {
    hp_register_set clobbers;  /* errs towards more */
    hp_register_set mentions;  /* read or written by the instructions that were seen */
    hp_addresses always_calls; /* before its first branch */
    bool may_be_diverted;      /* it reaches a diversion, or code that was not seen */
} hp_effects;

/* What the function may change when it runs. Behind one of the sorted `diversions` that is every
 * register, which stays true when that patch is reverted or replaced. `unwritten`, unless NULL,
 * holds the function, which is not in the target yet. */
hp_error *hp_find_effects(hp_program *program, const hp_diversions *diversions,
                          const hp_buffer *unwritten, uint64_t function, hp_effects *effects);

/* Like hp_decode_range, but a call through a TLS descriptor, which keeps all registers but its
 * result, becomes an ordinary instruction. */
hp_error *hp_decode_as_compiled(const hp_program *program, hp_arena *arena, hp_range function,
                                hp_instructions *body, uint64_t *end);
/* Whether it calls or jumps to code that its compiler could not see. */
bool hp_calls_unknown_code(const hp_program *program, const hp_instruction *instruction);
