/* A patch that was written in C: checks its names against a target that need not be running. */
#pragma once

#include "client/builder/output/table.h"

typedef struct {
    const char *path;
    hp_image *image;
} hp_module_file;

typedef HP_VECTOR(hp_module_file) hp_module_files;

/* For both functions, the first file is the one that the user named, and the others are its
 * libraries. `debug` may be NULL. */

/* The files in which the patch has sites. `name` is the first one's name within the patch. */
hp_error *hp_changed_modules(hp_arena *arena, const hp_buffer *object, const hp_module_files *files,
                             hp_image *debug, const char *name, hp_module_files *changed);
/* Gives an object that pins the patch to `target`, one of the files, once the two are joined. */
hp_error *hp_pin_written(hp_arena *arena, const hp_buffer *object, const hp_module_files *files,
                         const hp_image *target, hp_image *debug, const hp_patch_metadata *metadata,
                         hp_summary *summary, hp_buffer *pins);
