/* A patch that was written in C: checks its names against a target that need not be running. */
#pragma once

#include "client/builder/compare/table.h"

typedef struct {
    const char *path;
    hp_image *image;
} hp_file;

typedef HP_VECTOR(hp_file) hp_files;

/* The first file is the target, the others its libraries. `debug` may be NULL. Gives an object
 * that pins the patch once the two are joined. */
hp_error *hp_pin_written(hp_arena *arena, const hp_buffer *object, const hp_files *files,
                         hp_image *debug, const hp_identity *identity, hp_summary *summary,
                         hp_buffer *pins);
