/* Which source file, and which entry of the debug information, each address belongs to. */
#pragma once

#include "client/builder/objects/unit.h"
#include "elf/die.h"
#include "elf/symtab.h"

/* A file that was compiled into the module. */
typedef struct {
    hp_unit unit;
    const char *directory; /* where it was compiled */
    Dwarf_Die die;         /* its `addr` is NULL if the file has no debug information */
    bool is_assembly;
    struct hp_source_pair *pair; /* set by the comparison */
} hp_source_file;

typedef struct {
    uint64_t address; /* or the offset of a thread-local variable */
    uint64_t end;     /* of code */
    Dwarf_Die die;
    hp_source_file *source;
    const char *function; /* around a static local or a nested function */
} hp_debug_entry;

typedef HP_VECTOR(hp_debug_entry) hp_debug_entries;

typedef struct {
    uint64_t offset; /* of its unit's entry */
    hp_source_file *source;
} hp_source_at;

typedef struct {
    Dwarf *dwarf;
    HP_VECTOR(hp_source_at) sources;
    hp_debug_entries functions, variables, thread_locals; /* sorted */
    hp_debug_entries files; /* the code of each, with any assembly; sorted */
    bool
        is_whole_program; /* some code was optimised at link time, and may use any file's statics */
} hp_debug_index;

hp_error *hp_read_debug_index(hp_arena *arena, const hp_image *debug, const hp_symtab *symbols,
                              hp_debug_index *index);
/* The entry that starts at the address or whose code covers it, or NULL. */
const hp_debug_entry *hp_debug_entry_at(const hp_debug_entries *entries, uint64_t address);
/* The file whose source has this function or variable. After link-time optimisation that need not
 * be the one in which it was compiled. NULL if that is not known. */
hp_source_file *hp_source_of(const hp_debug_index *index, Dwarf_Die *die);
