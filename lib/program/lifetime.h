/* Whether a module that can be unloaded is still the one that we looked at.
 *
 * Address, path, inode and build ID can all be the same after a dlclose and a dlopen. So the first
 * change that touches such a module writes a random number into its memory, the *cookie*, which is
 * gone once the module is unloaded. The cookie is the value of the dynamic section's DT_NULL entry,
 * which ELF leaves unused. Until it is written, the module is known by its mapping and its file. */
#pragma once

#include "program/program.h"

typedef struct {
    uint64_t address; /* 0 for a module without a dynamic section, which cannot have one */
    uint64_t value;
} hp_cookie;

struct hp_module_identity {
    hp_cookie cookie; /* the one that it has, or else the one to give it */
    int file;
    uint32_t dynamic_checksum;
};

/* True for the executable, the libraries that it needs at its start, and those marked nodelete. */
hp_error *hp_module_is_permanent(hp_program *program, const hp_module *module, bool *is_permanent);
/* Fills module->identity, once. Fails if the module has changed since it was opened. */
hp_error *hp_note_identity(hp_program *program, hp_module *module);
bool hp_has_cookie(const hp_process *process, hp_cookie cookie);
/* For such a module that has no cookie yet. `mappings` must have been read just now. It waits for
 * no file system, so threads may be held. */
bool hp_module_is_unchanged(const hp_program *program, const hp_module *module,
                            const hp_mappings *mappings);
HP_ERROR hp_error *hp_module_changed(const char *path);

hp_error *hp_stamp_file(int fd, hp_file_stamp *stamp);
/* The mapping's path, without the kernel's " (deleted)". */
const char *hp_mapped_path(hp_arena *arena, const hp_mapping *mapping);
/* Compares the build ID in the process with the file's. True if the file has none. */
bool hp_has_build_id_of_image(const hp_process *process, const hp_module *module);
