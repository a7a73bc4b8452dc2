/* The names of a function whose entry a patch changes. */
#pragma once

#include "program/code.h"

#include <string.h>

/* The symbol's name without a compiler's suffix, as debug information has it. */
static inline const char *hp_source_name(hp_arena *arena, const hp_symbol *symbol) {
    return hp_format(arena, "%.*s", (int)(hp_symbol_suffix(symbol) - symbol->name), symbol->name);
}

/* gcc's debug information gives a C++ function with internal linkage only this name, without its
 * scope and parameters. NULL for a name that is not mangled. */
static inline const char *hp_unqualified_name(hp_arena *arena, const char *mangled) {
    const char *plain = hp_demangle(arena, mangled, HP_NAME_ONLY);
    const char *scope_end = plain ? strrchr(plain, ':') : NULL;
    return scope_end ? scope_end + 1 : plain;
}

/* All symbols at the start of a module's function. */
static inline const hp_symbol_entry *hp_names_of(hp_program *program, const hp_function *function,
                                                 size_t *count) {
    return hp_symtab_within(hp_module_symtab(program, function->module),
                            hp_span(function->range.start - function->module->bias, 1), count);
}
