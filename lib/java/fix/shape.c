#include "java/fix/work.h"

#include "java/classfile/spelling.h"

#include <string.h>

static bool is_among(const char *name, const char *list) {
    const char *found = strstr(list, name);
    while (found && (found == list || found[-1] != ' ' || found[strlen(name)] != ' '))
        found = strstr(found + 1, name);
    return found;
}

bool hp_is_moved(const hp_fixed_class *class, const hp_java_member *member) {
    HP_EACH (moved, &class->moved)
        if (hp_compare_members(&(*moved)->id, member) == 0)
            return true;
    return false;
}

static hp_error *move(hp_fixing *work, hp_fixed_class *class, const hp_class_member *member) {
    HP_PUSH(work->arena, &class->moved, member);
    if (!(member->flags & HP_JAVA_SYNTHETIC))
        HP_PUSH(work->arena, &work->fix->added, hp_member_text(work, &member->id));
    if (member->flags & (HP_JAVA_PUBLIC | HP_JAVA_PROTECTED))
        return hp_fix_note(work, "only the patch's own code can use the new %s",
                           hp_member_text(work, &member->id));
    return NULL;
}

bool hp_is_virtual(const hp_class_member *member) {
    return *member->id.descriptor == '(' && *member->id.name != '<' &&
           !(member->flags & (HP_JAVA_PRIVATE | HP_JAVA_STATIC));
}

/* Supertypes outside the jar are asked in each JVM, by an edit. */
static hp_error *check_overrides_none(hp_fixing *work, const hp_class_member *method,
                                      const char *verb) {
    static const char of_object[] = " toString()Ljava/lang/String; hashCode()I finalize()V "
                                    "equals(Ljava/lang/Object;)Z clone()Ljava/lang/Object; ";
    hp_lineage lineage;
    HP_TRY(hp_new_lineage(work, method->id.class_name, &lineage));
    const hp_class_member *inherited = hp_lineage_find(&lineage, 1, &method->id);
    const char *owner = inherited && hp_is_virtual(inherited) ? inherited->id.class_name : NULL;
    if (is_among(hp_format(work->arena, "%s%s", method->id.name, method->id.descriptor), of_object))
        owner = "java/lang/Object";
    if (owner)
        return hp_obstacle(work, "it %s %s, which overrides a method of %s", verb,
                           hp_member_text(work, &method->id), hp_java_dotted(work->arena, owner));
    HP_EACH (name, &lineage.unknown) {
        if (strcmp(*name, "java/lang/Object") != 0) {
            HP_PUSH(work->arena, &work->fix->edits,
                    (hp_java_edit){HP_JAVA_NO_OVERRIDE, .from = method->id});
            break;
        }
    }
    return NULL;
}

static hp_error *check_subclass(hp_fixing *work, const hp_class *class,
                                const hp_class_member *method) {
    const hp_class_member *own = class ? hp_class_find(&class->methods, &method->id) : NULL;
    hp_lineage lineage;
    if (!own || !hp_is_virtual(own) || strcmp(class->name, method->id.class_name) == 0)
        return NULL;
    HP_TRY(hp_new_lineage(work, class->name, &lineage));
    return hp_lineage_has(&lineage, method->id.class_name)
               ? hp_obstacle(work, "it lets %s override %s", hp_member_text(work, &own->id),
                             hp_member_text(work, &method->id))
               : NULL;
}

/* Calls of the method will go to it directly, so no subclass may have one that would take them. */
static hp_error *check_not_overridden(hp_fixing *work, const hp_class_member *method) {
    const char *name = method->id.name;
    HP_EACH (class, &work->classes)
        HP_TRY(check_subclass(work, &class->new, method));
    HP_EACH (entry, work->recompiled)
        if (memmem((*entry)->contents.bytes, (*entry)->contents.size, name, strlen(name)) &&
            !hp_fixed_class_named(work, (*entry)->name))
            HP_TRY(check_subclass(work, hp_old_class(work, (*entry)->name), method));
    return NULL;
}

static bool is_serialisation_hook(const hp_class_member *method) {
    return is_among(method->id.name, " readObject readObjectNoData readResolve writeObject "
                                     "writeReplace $deserializeLambda$ ");
}

static hp_error *add_method(hp_fixing *work, hp_fixed_class *class, const hp_class_member *method) {
    const char *text = hp_member_text(work, &method->id);
    if (strcmp(method->id.name, "<init>") == 0)
        return hp_obstacle(work, "it adds the constructor %s", text);
    if (!hp_has_code(method))
        return hp_obstacle(work, "it adds the abstract or native method %s", text);
    if (is_serialisation_hook(method) || *hp_spell_annotations(&class->new, &method->attributes))
        return hp_obstacle(work, "it adds %s, which is meant to be found by reflection", text);
    if (hp_is_virtual(method)) {
        HP_TRY(check_overrides_none(work, method, "adds"));
        HP_TRY(check_not_overridden(work, method));
    }
    return move(work, class, method);
}

static hp_error *add_field(hp_fixing *work, hp_fixed_class *class, const hp_class_member *field) {
    const char *text = hp_member_text(work, &field->id);
    if (!(field->flags & HP_JAVA_STATIC))
        return hp_obstacle(work, "it adds the instance field %s of type %s", text,
                           hp_java_type_name(work->arena, field->id.descriptor));
    if (field->flags & HP_JAVA_ENUM)
        HP_TRY(hp_obstacle(work, "it adds the enum constant %s", text));
    if (strcmp(field->id.name, "serialVersionUID") == 0 ||
        strcmp(field->id.name, "serialPersistentFields") == 0)
        HP_TRY(hp_fix_note(work, "serialisation does not see the new %s", text));
    return move(work, class, field);
}

static int openness(uint16_t flags) {
    return flags & HP_JAVA_PUBLIC ? 3 : flags & HP_JAVA_PROTECTED ? 2 : !(flags & HP_JAVA_PRIVATE);
}

/* A member keeps its old access. Code that needs the new one is given an accessor. */
static hp_error *compare_member(hp_fixing *work, const hp_fixed_class *class,
                                const hp_class_member *old, const hp_class_member *new) {
    const char *text = hp_member_text(work, &new->id);
    bool is_method = *new->id.descriptor == '(';
    unsigned matters =
        HP_JAVA_STATIC |
        (is_method ? HP_JAVA_SYNCHRONIZED | HP_JAVA_NATIVE | HP_JAVA_ABSTRACT
                   : HP_JAVA_VOLATILE | HP_JAVA_TRANSIENT | (old->flags & HP_JAVA_FINAL));
    if ((old->flags ^ new->flags) & matters)
        HP_TRY(hp_obstacle(work, "it changes the modifiers of %s", text));
    if (openness(new->flags) < openness(old->flags))
        HP_TRY(hp_fix_note(work, "%s stays as accessible as it was", text));
    if (openness(new->flags) > openness(old->flags) && openness(old->flags) < 2 &&
        hp_is_virtual(new)) {
        HP_TRY(check_not_overridden(work, new));
        if (!hp_is_virtual(old))
            HP_TRY(check_overrides_none(work, new, "opens"));
    }
    if (strcmp(hp_spell_annotations(class->old, &old->attributes),
               hp_spell_annotations(&class->new, &new->attributes)) != 0)
        HP_TRY(hp_obstacle(work, "it changes the annotations of %s", text));
    if (!is_method && strcmp(hp_spell_constant_value(class->old, old),
                             hp_spell_constant_value(&class->new, new)) != 0)
        HP_TRY(
            hp_fix_note(work, "only recompiled code has the new value of the constant %s", text));
    return NULL;
}

/* What a fix removes stays in the JVM, where the fix's own code no longer uses it. */
static hp_error *remove_method(hp_fixing *work, const hp_class *old,
                               const hp_class_member *method) {
    const char *text = hp_member_text(work, &method->id);
    if ((is_serialisation_hook(method) || *hp_spell_annotations(old, &method->attributes)) &&
        !(method->flags & HP_JAVA_SYNTHETIC))
        return hp_obstacle(work, "it removes %s, which is found by reflection", text);
    if (hp_is_virtual(method))
        HP_TRY(check_overrides_none(work, method, "removes"));
    if (method->flags & (HP_JAVA_PUBLIC | HP_JAVA_PROTECTED))
        return hp_fix_note(work, "%s is removed, but stays callable; `set` can make it throw",
                           text);
    return NULL;
}

/* The new constructors would not set it, and a revert brings back the code that relies on it. */
static hp_error *remove_field(hp_fixing *work, const hp_class *old, const hp_class_member *field) {
    HP_EACH (method, &old->methods) {
        hp_java_references uses = {0};
        if (strcmp(method->id.name, "<init>") == 0)
            HP_TRY(hp_method_uses(old, method, &uses));
        HP_EACH (use, &uses)
            if (use->use == HP_JAVA_PUT_FIELD && hp_compare_members(&use->member, &field->id) == 0)
                return hp_obstacle(work,
                                   "it removes %s, which new objects would lack after a revert; "
                                   "keep the field and what sets it",
                                   hp_member_text(work, &field->id));
    }
    return NULL;
}

static hp_error *compare_headers(hp_fixing *work, const hp_class *old, const hp_class *new) {
    const char *name = hp_java_dotted(work->arena, new->name);
    bool is_same = old->supertypes.count == new->supertypes.count;
    for (size_t i = 0; is_same && i < old->supertypes.count; i++)
        is_same = strcmp(old->supertypes.items[i], new->supertypes.items[i]) == 0;
    if (!is_same)
        HP_TRY(hp_obstacle(work, "it changes what %s extends or implements", name));
    if ((old->flags ^ new->flags) & (HP_JAVA_PUBLIC | HP_JAVA_INTERFACE | HP_JAVA_ABSTRACT))
        HP_TRY(hp_obstacle(work, "it changes the modifiers of the class %s", name));
    if (strcmp(hp_spell_annotations(old, &old->attributes),
               hp_spell_annotations(new, &new->attributes)) != 0)
        HP_TRY(hp_obstacle(work, "it changes the annotations of the class %s", name));
    return NULL;
}

static hp_error *compare_members(hp_fixing *work, hp_fixed_class *class,
                                 const hp_class_members *members) {
    HP_EACH (member, members) {
        const hp_class_member *twin = hp_class_declared(class->old, &member->id);
        if (strcmp(member->id.name, "<clinit>") == 0)
            continue;
        HP_TRY(twin
                   ? compare_member(work, class, twin, member)
                   : (members == &class->new.fields ? add_field : add_method)(work, class, member));
    }
    return NULL;
}

hp_error *hp_compare_shapes(hp_fixing *work, hp_fixed_class *class) {
    HP_TRY(compare_headers(work, class->old, &class->new));
    HP_TRY(compare_members(work, class, &class->new.fields));
    HP_TRY(compare_members(work, class, &class->new.methods));
    HP_EACH (method, &class->old->methods)
        if (!hp_class_find(&class->new.methods, &method->id))
            HP_TRY(remove_method(work, class->old, method));
    HP_EACH (field, &class->old->fields)
        if (!hp_class_find(&class->new.fields, &field->id))
            HP_TRY(remove_field(work, class->old, field));
    return hp_check_hiding(work, class);
}
