/* Reading the class files out of a jar that is in memory. */
#pragma once

#include "java/class_file.h"

typedef struct {
    const char *path; /* within the jar */
    hp_bytes contents;
} hp_jar_entry;

typedef HP_VECTOR(hp_jar_entry) hp_jar_entries;

bool hp_is_jar(const void *bytes, size_t size);
/* Refuses a jar whose classes unpack to more than HOTPATCH_MAX_PATCH_SIZE together. */
hp_error *hp_jar_read_classes(hp_arena *arena, hp_bytes file, hp_jar_entries *entries);
