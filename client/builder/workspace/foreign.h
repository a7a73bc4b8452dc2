/* Objects that we did not see compiled, such as those of nasm or rustc, or that were stripped.
 * All that we can tell is whether they change, and which names they use. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *hash, *path;
    /* Each global that the object defines or uses has an entry, in which the other of these is "".
     */
    const char *global, *used;
} foreign_object;

typedef HP_VECTOR(foreign_object) foreign_objects;

/* Adds the file, or the members of an archive, and passes over anything else. */
hp_error *foreign_add(hp_arena *arena, const char *path, const char *name, foreign_objects *all);
hp_error *foreign_save(const foreign_objects *all, const char *path);
hp_error *foreign_load(hp_arena *arena, const char *path, foreign_objects *all);
