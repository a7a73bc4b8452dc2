/* Finding a member among a class and its supertypes, from their class files. */
#pragma once

#include "java/classfile/code.h"

typedef struct {
    /* NULL if the class is not known. */
    const hp_class *(*find)(void *context, const char *name);
    void *context;
} hp_class_finder;

typedef struct {
    HP_VECTOR(const hp_class *)
    known; /* the class itself first, and superclasses before the rest */
    hp_strings unknown;
} hp_lineage;

hp_error *hp_lineage_of(hp_arena *arena, const hp_class_finder *classes, const char *name,
                        hp_lineage *lineage);
bool hp_lineage_has(const hp_lineage *lineage, const char *name);
/* The first declaration among the known classes, from this position on. */
const hp_class_member *hp_lineage_find(const hp_lineage *lineage, size_t first,
                                       const hp_java_member *id);

/* Whether both are, or are nested in, the same top-level class. It goes by their names. */
bool hp_same_nest(const char *one, const char *other);
/* Whether code in the class `from` may use a member. A protected one is taken to be inherited. */
bool hp_is_accessible(const char *from, const hp_class_member *member);
