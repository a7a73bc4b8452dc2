/* A patch that was written in C: checks its names against a target that need not be running. */
#pragma once

#include "client/builder/output/table.h"

typedef struct {
    const char *path;
    hp_image *image;
} hp_module_file;

typedef HP_VECTOR(hp_module_file) hp_module_files;

/* The first file is the target, the others its libraries. `debug` may be NULL. Gives an object
 * that pins the patch once the two are joined. */
hp_error *hp_pin_written(hp_arena *arena, const hp_buffer *object, const hp_module_files *files,
                         hp_image *debug, const hp_patch_metadata *metadata, hp_summary *summary,
                         hp_buffer *pins);
