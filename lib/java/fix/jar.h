/* The classes of a jar that is in memory, with those of the jars inside it. */
#pragma once

#include "java/classfile/class_file.h"

#define HP_MAX_UNPACKED_JAR (UINT64_C(1) << 30)
#define HP_IGNORED_VERSIONS                                                                        \
    "META-INF/versions is ignored, as by a JVM: no manifest says Multi-Release: true"

typedef struct {
    const char *name; /* of the class */
    uint32_t release; /* N for a class beneath META-INF/versions/N, or else 0 */
    const char *path; /* within the jar; a ! ends the path of a nested one */
    hp_bytes contents;
} hp_jar_class;

/* A file that is no class: a patch cannot carry it. */
typedef struct {
    const char *path; /* within its own jar */
    uint32_t checksum;
} hp_jar_resource;

typedef struct {
    HP_VECTOR(hp_jar_class) classes; /* sorted by name; the latest release comes first */
    HP_VECTOR(hp_jar_resource) resources;
    bool has_ignored_versions; /* in the outermost jar */
} hp_jar;

bool hp_is_jar(const void *bytes, size_t size);
/* A single class file counts as a jar of one class. */
hp_error *hp_jar_read(hp_arena *arena, hp_bytes file, hp_jar *jar);

typedef HP_VECTOR(const hp_jar_class *) hp_jar_view;

/* The classes that a JVM of this release sees, sorted by name. A name stands more than once only
 * where nested jars have different classes of that name. */
hp_error *hp_jar_select(hp_arena *arena, const hp_jar *jar, uint32_t release, hp_jar_view *view);
/* The position of the first class of this name, or the count if there is none. */
size_t hp_jar_find(const hp_jar_view *view, const char *name);
