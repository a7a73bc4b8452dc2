/* The variables of applied patches, by name and by address. */
#pragma once

#include "program/resolve.h"

/* Gives NULL unless the name is PATCH:VARIABLE, or that of a variable which only a patch has. */
hp_error *hp_find_patch_variable(hp_program *program, const hp_place_name *name,
                                 const hp_patch_variable **found);
const hp_patch_variable *hp_patch_variable_at(const hp_program *program, uint64_t address);
/* A place that resolves to it. */
const char *hp_spell_patch_variable(hp_program *program, const hp_patch_variable *variable);
/* Whether a symbol of a patch answers to the name: as it is, demangled, or without a compiler's
 * suffix. */
bool hp_patch_symbol_is_called(const char *symbol, const char *name);
