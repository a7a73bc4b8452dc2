#include "java/patch/needs.h"

#include "java/classfile/spelling.h"

#include <string.h>

typedef struct {
    hp_arena *arena;
    const hp_java_patch *patch;
    const hp_class_finder *files;
} patched_files;

hp_error *hp_edit_needs(hp_arena *arena, const hp_java_edit *edit, hp_java_references *needs) {
    hp_java_references before = {0};
    hp_java_references after = {0};
    hp_class class;
    if (edit->kind == HP_JAVA_REDIRECT && edit->to.use)
        HP_PUSH(arena, needs, edit->to);
    if (edit->kind == HP_JAVA_REPLACE) {
        HP_TRY(hp_class_read(arena, edit->pin, &class));
        HP_TRY(hp_class_uses(&class, &before));
    } else if (edit->kind != HP_JAVA_ADD) {
        return NULL;
    }
    HP_TRY(hp_class_read(arena, edit->class_file, &class));
    HP_TRY(hp_class_uses(&class, &after));
    HP_EACH (use, &after)
        if (*use->member.class_name != '[' && !hp_has_reference(&before, use))
            HP_PUSH(arena, needs, *use);
    return NULL;
}

/* The patch's own copies come first, because a jar on disk may have been replaced since. */
static const hp_class *find_class(void *context, const char *name) {
    const patched_files *self = context;
    HP_EACH (edit, &self->patch->edits) {
        if (!edit->class_file.size || strcmp(edit->from.class_name, name) != 0)
            continue;
        hp_class *class = hp_allocate(self->arena, 1, sizeof *class);
        hp_bytes file = edit->kind == HP_JAVA_ADD ? edit->class_file : edit->pin;
        return class && hp_succeeded(hp_class_read(self->arena, file, class)) ? class : NULL;
    }
    return self->files->find(self->files->context, name);
}

static hp_error *check_need(patched_files *self, const char *from, const hp_java_reference *need) {
    const hp_class_finder classes = {find_class, self};
    const hp_java_member *id = &need->member;
    const char *place = hp_java_place(self->arena, id) + strlen(HP_JAVA_PREFIX);
    hp_lineage lineage;
    HP_TRY(hp_lineage_of(self->arena, &classes, id->class_name, &lineage));
    if (lineage.unknown.count)
        return hp_refuse("the patch needs the class %s, which its loader does not have",
                         hp_java_dotted(self->arena, lineage.unknown.items[0]));
    if (!lineage.known.count || (!(lineage.known.items[0]->flags & HP_JAVA_PUBLIC) &&
                                 !hp_java_same_package(from, id->class_name)))
        return hp_refuse("the patch needs %s, whose class is not accessible", place);
    /* The methods of these two take any types. */
    if (!*id->name || strcmp(id->class_name, "java/lang/invoke/MethodHandle") == 0 ||
        strcmp(id->class_name, "java/lang/invoke/VarHandle") == 0)
        return NULL;
    const hp_class_member *member = hp_lineage_find(&lineage, 0, id);
    bool wants_static = need->use == HP_JAVA_INVOKE_STATIC || need->use <= HP_JAVA_PUT_STATIC;
    if (!member || !hp_is_accessible(from, member) ||
        wants_static != !!(member->flags & HP_JAVA_STATIC))
        return hp_refuse("the patch needs %s, which its loader's version of that class lacks",
                         place);
    return NULL;
}

/* Half of a fix is not known to be safe, so all its classes must be of its version. */
static hp_error *check_neighbour(const patched_files *self, const hp_java_edit *edit) {
    const hp_class *file = self->files->find(self->files->context, edit->from.class_name);
    hp_class pin;
    HP_TRY(hp_class_read(self->arena, edit->pin, &pin));
    return !file || hp_same_class(&pin, file)
               ? NULL
               : hp_refuse("the patch changes %s too, and its loader's file of that class is of "
                           "another version; if the jar was replaced, apply the patch again",
                           hp_java_dotted(self->arena, pin.name));
}

hp_error *hp_check_needs(hp_arena *arena, const hp_java_patch *patch,
                         const hp_class_finder *files) {
    patched_files self = {arena, patch, files};
    HP_EACH (edit, &patch->edits) {
        hp_java_references needs = {0};
        if (edit->kind == HP_JAVA_REPLACE && patch->edits.count > 1)
            HP_TRY(check_neighbour(&self, edit));
        /* A destination in the source's own class is known to the JVM, whatever its loader's files.
         */
        if (edit->kind != HP_JAVA_REDIRECT ||
            strcmp(edit->from.class_name, edit->to.member.class_name) != 0)
            HP_TRY(hp_edit_needs(arena, edit, &needs));
        HP_EACH (need, &needs)
            HP_TRY(check_need(&self, edit->from.class_name, need));
    }
    return NULL;
}
