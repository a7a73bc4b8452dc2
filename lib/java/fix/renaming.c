#include "java/fix/work.h"

#include <stdlib.h>
#include <string.h>

int hp_compare_new_names(const void *one, const void *other) {
    return hp_compare_members(one, other);
}

static const hp_new_name *find(const hp_new_names *names, const hp_java_member *id) {
    return bsearch(id, names->items, names->count, sizeof(hp_new_name), hp_compare_new_names);
}

static const char *class_name(const hp_new_names *names, const char *name) {
    const hp_new_name *found = find(names, &(hp_java_member){name, "", ""});
    return found ? found->to : name;
}

/* Renames the classes in a descriptor, or in a generic signature. */
static const char *descriptor(const hp_new_names *names, hp_arena *arena, const char *text) {
    HP_SCRATCH(scratch);
    hp_buffer out = {.arena = arena};
    const char *copied = text;
    for (const char *at = text; strchr(text, ';') && (at = strchr(at, 'L'));) {
        int length = (int)strcspn(++at, ";<");
        const hp_new_name *found =
            find(names, &(hp_java_member){hp_format(&scratch, "%.*s", length, at), "", ""});
        if (found && !found->is_table && at[length]) {
            hp_put(&out, copied, (size_t)(at - copied));
            hp_put(&out, found->to, strlen(found->to));
            copied = at + length;
        }
        at += length;
    }
    if (copied == text)
        return text;
    hp_put(&out, copied, strlen(copied) + 1);
    return arena->exhausted ? text : (const char *)out.bytes;
}

static void rename_methods(const hp_new_names *names, const hp_class *class,
                           hp_class_editor *editor) {
    const hp_new_name *found = NULL;
    for (size_t i = 1; i < class->pool.count; i++) {
        hp_java_reference reference = {0};
        if (hp_constant_reference(class, i, &reference) && !reference.is_handle &&
            *reference.member.name && (found = find(names, &reference.member))) {
            reference.member.name = found->to;
            hp_editor_overwrite(editor, i, hp_editor_reference(editor, &reference));
        }
    }
    HP_EACH (method, &editor->methods)
        if ((found = find(names, &method->id)))
            method->id.name = found->to;
}

static void rename_classes(const hp_new_names *names, const hp_class *class,
                           hp_class_editor *editor) {
    for (size_t i = 1; i < class->pool.count; i++) {
        const char *name = hp_constant_class(class, i);
        const char *text = hp_constant_text(class, i);
        const char *renamed = name   ? class_name(names, name)
                              : text ? descriptor(names, class->arena, text)
                                     : NULL;
        if (renamed != (name ? name : text))
            hp_editor_overwrite(editor, i,
                                name ? hp_editor_named(editor, HP_CONSTANT_CLASS, renamed)
                                     : hp_editor_text(editor, renamed));
    }
    editor->name = class_name(names, editor->name);
    HP_EACH (supertype, &editor->supertypes)
        *supertype = class_name(names, *supertype);
    HP_EACH (field, &editor->fields)
        field->id.descriptor = descriptor(names, class->arena, field->id.descriptor);
    HP_EACH (method, &editor->methods)
        method->id.descriptor = descriptor(names, class->arena, method->id.descriptor);
}

/* Methods come first, because they are known by their classes' names as javac gave them. */
hp_error *hp_rename(const hp_new_names *names, hp_class *class) {
    for (int step = 0; names->count && step < 2; step++) {
        hp_class_editor *editor = NULL;
        hp_bytes file;
        HP_TRY(hp_editor_open(class, &editor));
        (step ? rename_classes : rename_methods)(names, class, editor);
        HP_TRY(hp_editor_write(editor, &file));
        HP_TRY(hp_class_read(class->arena, file, class));
    }
    return NULL;
}
