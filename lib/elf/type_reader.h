/* From DWARF to an hp_type. */
#pragma once

#include "elf/die.h"
#include "elf/type.h"

/* Past about `limit` parts, further structs and arrays are mere bytes. A variable without a type
 * leaves `type` empty. */
hp_error *hp_read_type(hp_arena *arena, Dwarf_Die *variable, size_t limit, hp_type *type);
