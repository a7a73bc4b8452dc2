/* The functions that a compiler has inlined into a patch, from the patch's debug information. */
#pragma once

#include "elf/object.h"

typedef struct {
    const char *name; /* as the linker would know it, where that is recorded */
    uint32_t host;    /* the symbol of the patch's function that holds the copy */
} hp_inlined;

typedef struct {
    HP_VECTOR(hp_inlined) copies; /* one for each name and host */
    bool is_complete;             /* the debug information describes every function of the patch */
} hp_inlining;

hp_error *hp_read_inlining(hp_arena *arena, const hp_object *object, hp_inlining *inlining);
