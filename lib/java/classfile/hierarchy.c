#include "java/classfile/hierarchy.h"

#include <string.h>

enum {
    MAX_SUPERTYPES = 512
};

bool hp_lineage_has(const hp_lineage *lineage, const char *name) {
    HP_EACH (class, &lineage->known)
        if (strcmp((*class)->name, name) == 0)
            return true;
    HP_EACH (other, &lineage->unknown)
        if (strcmp(*other, name) == 0)
            return true;
    return false;
}

static hp_error *add(hp_arena *arena, const hp_class_finder *classes, const char *name,
                     hp_lineage *lineage) {
    if (!*name || hp_lineage_has(lineage, name))
        return NULL;
    if (lineage->known.count + lineage->unknown.count == MAX_SUPERTYPES)
        return hp_refuse("a class has more than %d supertypes", MAX_SUPERTYPES);
    const hp_class *class = classes->find(classes->context, name);
    if (class)
        HP_PUSH(arena, &lineage->known, class);
    else
        HP_PUSH(arena, &lineage->unknown, name);
    return NULL;
}

hp_error *hp_lineage_of(hp_arena *arena, const hp_class_finder *classes, const char *name,
                        hp_lineage *lineage) {
    *lineage = (hp_lineage){0};
    HP_TRY(add(arena, classes, name, lineage));
    for (size_t i = 0; i < lineage->known.count; i++)
        HP_TRY(add(arena, classes, lineage->known.items[i]->supertypes.items[0], lineage));
    for (size_t i = 0; i < lineage->known.count; i++)
        HP_EACH (supertype, &lineage->known.items[i]->supertypes)
            HP_TRY(add(arena, classes, *supertype, lineage));
    return NULL;
}

const hp_class_member *hp_lineage_find(const hp_lineage *lineage, size_t first,
                                       const hp_java_member *id) {
    size_t end = *id->name == '<' ? hp_min(lineage->known.count, 1) : lineage->known.count;
    const hp_class_member *found = NULL;
    for (size_t i = first; !found && i < end; i++)
        found = hp_class_declared(lineage->known.items[i], id);
    return found;
}

bool hp_same_nest(const char *one, const char *other) {
    size_t length = strcspn(one, "$");
    return length == strcspn(other, "$") && strncmp(one, other, length) == 0;
}

bool hp_is_accessible(const char *from, const hp_class_member *member) {
    if (member->flags & HP_JAVA_PRIVATE)
        return hp_same_nest(from, member->id.class_name);
    return member->flags & (HP_JAVA_PUBLIC | HP_JAVA_PROTECTED) ||
           hp_java_same_package(from, member->id.class_name);
}
