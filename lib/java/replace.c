/* Checks that a recompiled class can take the place of the one that runs. */
#include "java/classes.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LISTED = 12
};

typedef struct {
    hp_arena *arena;
    const char *text;
    size_t count;
} findings;

static void add_finding(findings *list, const char *what, const char *kind,
                        const hp_java_member *member) {
    bool is_method = *member->descriptor == '(';
    if (list->count++ < MAX_LISTED)
        list->text = hp_format(list->arena, "%s\nit %s the %s %s%s%s", list->text, what, kind,
                               member->name, is_method ? "" : " of type ",
                               is_method ? member->descriptor
                                         : hp_java_type_name(list->arena, member->descriptor));
}

static void compare_members(findings *list, const char *kind, const hp_class_members *old,
                            const hp_class_members *new) {
    const unsigned known_flags = 0x5dff;
    HP_EACH (member, new) {
        const hp_class_member *twin = hp_class_find(old, &member->id);
        if (!twin || (twin->flags ^ member->flags) & known_flags)
            add_finding(list, twin ? "changes the modifiers of" : "adds", kind, &member->id);
    }
    HP_EACH (member, old)
        if (!hp_class_find(new, &member->id))
            add_finding(list, "removes", kind, &member->id);
}

static hp_error *check_shape(hp_arena *arena, const hp_class *old, const hp_class *new) {
    findings list = {arena, "", 0};
    bool same_supertypes = old->supertypes.count == new->supertypes.count;
    for (size_t i = 0; same_supertypes && i < old->supertypes.count; i++)
        same_supertypes = strcmp(old->supertypes.items[i], new->supertypes.items[i]) == 0;
    compare_members(&list, "field", &old->fields, &new->fields);
    compare_members(&list, "method", &old->methods, &new->methods);
    if (!list.count && same_supertypes)
        return NULL;
    return hp_refuse(
        "a JVM can replace only the bodies of methods, and the new %s differs in more:%s%s%s%s",
        hp_java_dotted(arena, new->name), list.text, list.count > MAX_LISTED ? "\n..." : "",
        same_supertypes ? "" : "\nit extends or implements other types",
        strstr(list.text, "lambda$") ? "\nEach lambda is a method of its own." : "");
}

static int compare_references(const void *left, const void *right) {
    const hp_java_reference *a = left;
    const hp_java_reference *b = right;
    int order = strcmp(a->member.class_name, b->member.class_name);
    order = order ? order : strcmp(a->member.name, b->member.name);
    order = order ? order : strcmp(a->member.descriptor, b->member.descriptor);
    return order ? order : hp_compare(a->use, b->use);
}

static hp_error *all_references(const hp_class *class, hp_java_references *references) {
    HP_EACH (method, &class->methods)
        HP_TRY(hp_class_references(class, method, references));
    HP_TRY(hp_class_method_handles(class, references));
    HP_SORT(references, compare_references);
    return NULL;
}

/* The JVM resolves a field or method only when the code first runs, and would throw then. */
static hp_error *check_reference(hp_jvm *jvm, const hp_java_class *class,
                                 const hp_java_reference *reference) {
    const hp_java_member *member = &reference->member;
    uint32_t owner = 0;
    if (*member->class_name == '[')
        return NULL;
    hp_error *error = hp_jvm_resolve(jvm, class->handle, member->class_name, HP_JAVA_LOAD, &owner);
    if (!error)
        error = hp_jvm_link(jvm, class->handle, owner, member, reference->use);
    /* A constructor may call its superclass's protected constructor, although the method handle
     * that we test with may not. */
    if (error && *member->name == '<' &&
        strcmp(member->class_name, class->base.supertypes.items[0]) == 0 &&
        strstr(error->message, "IllegalAccess")) {
        hotpatch_error_free(error);
        return NULL;
    }
    return error ? hp_explain(error,
                              "the new %s uses %s.%s, which the running program cannot give it",
                              hp_java_dotted(jvm->arena, class->name),
                              hp_java_dotted(jvm->arena, member->class_name), member->name)
                 : NULL;
}

static void note_neighbours(hp_jvm *jvm, const hp_java_edit *edit) {
    HP_EACH (patch, &jvm->ledger)
        HP_EACH (other, &patch->edits)
            if (patch->is_on && patch->is_wanted &&
                strcmp(other->from.class_name, edit->from.class_name) == 0)
                hp_notice(jvm->program,
                          *other->from.name
                              ? "%s stays redirected, by %s"
                              : "%s hides the class that %s brought, with all its changes",
                          hp_java_place(jvm->arena, &other->from), patch->name);
}

hp_error *hp_check_replacement(hp_jvm *jvm, const hp_java_edit *edit) {
    hp_java_class *class = NULL;
    hp_class new;
    hp_java_references before = {0};
    hp_java_references after = {0};
    HP_TRY(hp_class_read(jvm->arena, edit->class_file, &new));
    hp_error *error = hp_jvm_class(jvm, new.name, &class);
    if (error && !hp_jvm_count_copies(jvm, new.name))
        return hp_explain(error, "a patch replaces the program's classes, and cannot add one");
    HP_TRY(error);
    HP_TRY(hp_jvm_read_base(jvm, class));
    HP_TRY(check_shape(jvm->arena, &class->base, &new));
    HP_TRY(all_references(&class->base, &before));
    HP_TRY(all_references(&new, &after));
    HP_EACH (one, &after)
        if ((one == after.items || compare_references(one - 1, one) != 0) &&
            !(before.count &&
              bsearch(one, before.items, before.count, sizeof *one, compare_references)))
            HP_TRY(check_reference(jvm, class, one));
    HP_EACH (method, &class->base.methods)
        if (method->is_intrinsic)
            hp_notice(
                jvm->program,
                "%s has intrinsics, for which the JVM's compilers go on using code of their own",
                hp_java_dotted(jvm->arena, new.name));
    note_neighbours(jvm, edit);
    return NULL;
}
