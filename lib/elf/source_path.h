/* The source files that symbols come from. A symbol table has only their names; the folders are in
 * the debug information. */
#pragma once

#include "elf/symtab.h"

/* The symbol's file, or NULL if it has none or link-time optimisation has put its own there. */
const char *hp_source_file(const hp_symbol *symbol);
/* Adds the path of each compilation unit that holds the symbol: none if the debug information does
 * not say, several if the linker folded their functions into one. */
hp_error *hp_source_paths(const hp_image *debug, const hp_symbol *symbol, hp_strings *paths);
/* Resolves "." and ".." by the text alone. A ".." at the start is dropped. */
const char *hp_normal_path(hp_arena *arena, const char *path);
/* Whether `path` is what a user means by `typed`: equal if that is absolute, else ending in it. */
bool hp_path_matches(const char *path, const char *typed);
