/* The objects with which a JIT compiler describes its code to debuggers. */
#pragma once

#include "base/range.h"

typedef struct {
    hp_range range;
    const char *name;
    hp_range section; /* the section that holds it */
    bool is_data;
} hp_jit_symbol;

typedef HP_VECTOR(hp_jit_symbol) hp_jit_symbols;

hp_error *hp_jit_object_read(hp_arena *arena, void *bytes, size_t size, hp_jit_symbols *symbols);
