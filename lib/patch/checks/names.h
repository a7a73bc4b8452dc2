/* The names of a function whose entry a patch changes. */
#pragma once

#include "program/code.h"

/* The symbol's name without a compiler's suffix, as debug information has it. */
static inline const char *hp_source_name(hp_arena *arena, const hp_symbol *symbol) {
    return hp_format(arena, "%.*s", (int)(hp_symbol_suffix(symbol) - symbol->name), symbol->name);
}

/* All symbols at the start of a module's function. */
static inline const hp_symbol_entry *hp_names_of(hp_program *program, const hp_function *function,
                                                 size_t *count) {
    return hp_symtab_within(hp_module_symtab(program, function->module),
                            hp_span(function->range.start - function->module->bias, 1), count);
}
