/* The classes that HotSpot has loaded, read from outside while it runs. */
#pragma once

#include "runtime/hotspot.h"

/* The text of one of HotSpot's Symbols, or "". */
const char *hp_vm_symbol(const hp_vm *vm, hp_arena *arena, uint64_t symbol);
/* The glob with a dot for each of the other separators that people write: #, :: and /. */
const char *hp_java_plain_glob(hp_arena *arena, const char *typed);
/* Whether a glob matches CLASS or CLASS.METHOD, with or without the signature. */
bool hp_java_glob_matches(const char *pattern, const char *name);

/* Appends the classes that match the glob, and the methods that do and are not compiled. A lone *
 * leaves out those methods, of which there are hundreds of thousands. */
hp_error *hp_list_loaded_classes(const hp_vm *vm, const char *pattern, hotpatch_symbol **tail);
