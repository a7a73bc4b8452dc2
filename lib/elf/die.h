/* What the readers of DWARF in this folder share. */
#pragma once

#include "elf/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

/* NULL and 0 for an attribute that is absent. */
const char *hp_die_string(Dwarf_Die *die, unsigned name);
Dwarf_Word hp_die_number(Dwarf_Die *die, unsigned name);
hp_return_kind hp_die_return_kind(Dwarf_Die *function);

/* For a relocatable object. NULL if it cannot be read. */
Dwfl_Module *hp_open_object_dwarf(hp_arena *arena, const void *file, size_t size);
