/* The modules that a process has loaded, read from its memory alone. Their files may be deleted, or
 * lie on a file system that does not answer. */
#pragma once

#include "process/process.h"

typedef struct {
    const char *build_id; /* in hex; "" if it has none */
    hp_range range;
    hp_range dynamic;
    hp_range read_only_when_linked; /* the whole pages of its RELRO segment */
} hp_loaded;

typedef HP_VECTOR(hp_loaded) hp_loaded_list;

hp_error *hp_list_loaded(const hp_process *process, hp_loaded_list *list);
/* NULL if it has none. */
const char *hp_loaded_soname(const hp_process *process, const hp_loaded *module);
/* Whether the dynamic linker is done with the program and with this module. Before that it would
 * overwrite patched slots, and the patch would be bound to slots that are not filled yet. */
bool hp_is_linked(const hp_process *process, const hp_loaded_list *list, const hp_loaded *module);
/* Whether this page is the file's own, and not a copy that someone has written to. */
bool hp_is_file_page(const hp_process *process, uint64_t address);
/* Whether it shares its parent's address space, as between vfork and exec. */
bool hp_borrows_parents_memory(const hp_process *process);
