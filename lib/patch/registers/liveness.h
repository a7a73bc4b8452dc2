/* Which scratch registers a caller may keep values in across each of its calls. */
#pragma once

#include "arch/convention.h"
#include "patch/registers/patch_code.h"

/* A function of the program, or of a patch. */
typedef struct {
    hp_range range;
    hp_module *module;    /* for a patch's function, the module whose code it calls */
    hp_patch_code *patch; /* NULL for the program's */
} hp_routine;

/* A caller, decoded and analysed once for all its calls. */
typedef struct {
    hp_routine routine;
    hp_instructions body;
    bool is_decoded; /* to its end */
    /* It calls unknown code. So its own callers expect nothing of it, and align the stack for it.
     */
    bool calls_out;
    /* It never touches these, so its own callers may keep values in them across the whole of it. */
    hp_register_set passing;
    uint8_t vector_size;
    hp_register_set *defined, *needed; /* before each instruction */
} hp_liveness;

hp_error *hp_analyse_liveness(hp_program *program, hp_arena *arena, const hp_routine *routine,
                              hp_liveness *liveness);

typedef struct {
    hp_register_set before; /* may hold a value before the call */
    hp_register_set after;  /* may be read after it */
    hp_frame_origin frame;
} hp_call_state;

hp_call_state hp_state_at_call(const hp_liveness *liveness, uint64_t call);
