/* The JVM finds a member by searching a class and its supertypes. There it finds what a fix has
 * removed, and does not find what the fix has added. Only the patch's own code is relinked. */
#include "java/fix/work.h"

#include <string.h>

/* A method that uses a member of some name and descriptor, in whichever class. */
typedef struct {
    const hp_class_member *user;
    hp_java_reference reference;
} member_use;

typedef HP_VECTOR(member_use) member_uses;

static bool mentions(hp_bytes file, const char *name) {
    return memmem(file.bytes, file.size, name, strlen(name));
}

static hp_error *add_uses(const hp_fixing *work, const hp_class *class, const hp_java_member *id,
                          member_uses *found) {
    HP_SCRATCH(scratch);
    hp_class copy;
    if (!class || !mentions(class->file, id->name))
        return NULL;
    HP_TRY(hp_class_read(&scratch, class->file, &copy));
    HP_EACH (method, &class->methods) {
        hp_java_references uses = {0};
        HP_TRY(hp_method_uses(&copy, method, &uses));
        HP_EACH (use, &uses) {
            if (strcmp(use->member.name, id->name) != 0 ||
                strcmp(use->member.descriptor, id->descriptor) != 0)
                continue;
            use->member = (hp_java_member){hp_format(work->arena, "%s", use->member.class_name),
                                           id->name, id->descriptor};
            HP_PUSH(work->arena, found, (member_use){method, *use});
        }
    }
    return NULL;
}

/* NULL unless the fix leaves the class's nest as it is. */
static const hp_class *unchanged_class(const hp_fixing *work, const hp_jar_class *entry) {
    if (hp_fixed_class_named(work, entry->name) ||
        hp_fixed_class_named(
            work, hp_format(work->arena, "%.*s", (int)strcspn(entry->name, "$"), entry->name)))
        return NULL;
    return hp_old_class(work, entry->name);
}

static hp_error *find_uses(const hp_fixing *work, const hp_class_member *member,
                           member_uses *found) {
    HP_EACH (class, &work->classes)
        if (!(member->flags & HP_JAVA_PRIVATE) ||
            hp_same_nest(class->new.name, member->id.class_name))
            HP_TRY(add_uses(work, &class->new, &member->id, found));
    if (member->flags & HP_JAVA_PRIVATE)
        return NULL;
    HP_EACH (entry, work->recompiled)
        if (mentions((*entry)->contents, member->id.name))
            HP_TRY(add_uses(work, unchanged_class(work, *entry), &member->id, found));
    return NULL;
}

/* Whether the search for the member gets as far as this class. */
static hp_error *reaches(hp_fixing *work, const member_use *use, const char *name, bool *does) {
    hp_lineage lineage;
    HP_TRY(hp_new_lineage(work, use->reference.member.class_name, &lineage));
    HP_EACH (class, &lineage.known)
        if ((*does = strcmp((*class)->name, name) == 0) ||
            hp_class_declared(*class, &use->reference.member))
            break;
    return NULL;
}

hp_error *hp_is_read(hp_fixing *work, const hp_class_member *field, bool *is_read) {
    member_uses uses = {0};
    HP_TRY(find_uses(work, field, &uses));
    *is_read = false;
    HP_EACH (use, &uses)
        if (!*is_read && use->reference.use == HP_JAVA_GET_STATIC &&
            strcmp(use->user->id.name, "<clinit>") != 0)
            HP_TRY(reaches(work, use, field->id.class_name, is_read));
    return NULL;
}

static hp_error *check_added(hp_fixing *work, hp_fixed_class *class,
                             const hp_class_member *member) {
    member_uses uses = {0};
    HP_TRY(find_uses(work, member, &uses));
    HP_EACH (use, &uses) {
        const hp_fixed_class *user = hp_fixed_class_named(work, use->user->id.class_name);
        bool is_meant = false;
        HP_TRY(reaches(work, use, class->new.name, &is_meant));
        if (is_meant && !user)
            HP_TRY(hp_obstacle(work, "it adds %s, but the unchanged %s would miss it",
                               hp_member_text(work, &member->id),
                               hp_member_text(work, &use->user->id)));
        if (is_meant && user != class && use->reference.use == HP_JAVA_INVOKE_STATIC)
            HP_PUSH(work->arena, &class->entries, member);
    }
    return NULL;
}

static hp_error *check_removed(hp_fixing *work, const hp_class_member *member) {
    const char *text = hp_member_text(work, &member->id);
    member_uses uses = {0};
    hp_lineage lineage;
    HP_TRY(hp_new_lineage(work, member->id.class_name, &lineage));
    const hp_class_member *inherited = hp_lineage_find(&lineage, 1, &member->id);
    const hp_fixed_class *declarer =
        inherited ? hp_fixed_class_named(work, inherited->id.class_name) : NULL;
    /* Code is relinked to a member that has moved up. */
    if (declarer && declarer->old && !hp_class_declared(declarer->old, &member->id))
        return NULL;
    if (inherited && inherited->flags & member->flags & (HP_JAVA_PUBLIC | HP_JAVA_PROTECTED))
        return hp_obstacle(work, "it removes %s, which would go on hiding an inherited member",
                           text);
    HP_TRY(find_uses(work, member, &uses));
    HP_EACH (use, &uses) {
        bool is_found = false;
        HP_TRY(reaches(work, use, member->id.class_name, &is_found));
        if (is_found)
            return hp_obstacle(work, "it removes %s, which would go on hiding an inherited member",
                               text);
    }
    return NULL;
}

/* Another method of the lineage that this one takes calls from, or leaves them to. An override by
 * a subclass is not looked for here. */
static const hp_class_member *find_rival(const hp_lineage *lineage, const hp_class *owner,
                                         const hp_class_member *method) {
    bool is_past = false;
    HP_EACH (class, &lineage->known) {
        const hp_class_member *other = hp_class_find(&(*class)->methods, &method->id);
        if (strcmp((*class)->name, owner->name) == 0)
            is_past = true;
        else if (other && hp_is_virtual(other) &&
                 (owner->flags | (*class)->flags) & HP_JAVA_INTERFACE)
            return other;
        else if (other && !is_past)
            break;
    }
    return NULL;
}

/* A class may inherit a method from one supertype, and implement another's with it. */
static hp_error *check_heirs(hp_fixing *work, const hp_class *owner, const hp_class_member *method,
                             const char *verb) {
    if (!hp_is_virtual(method) || !(method->flags & HP_JAVA_PUBLIC) || !hp_has_code(method))
        return NULL;
    HP_EACH (entry, work->recompiled) {
        HP_SCRATCH(scratch);
        hp_lineage lineage;
        HP_TRY(hp_lineage_of(&scratch, &(hp_class_finder){hp_new_class, work}, (*entry)->name,
                             &lineage));
        const hp_class_member *rival =
            hp_lineage_has(&lineage, owner->name) ? find_rival(&lineage, owner, method) : NULL;
        if (rival && strcmp((*entry)->name, owner->name) != 0 &&
            strcmp((*entry)->name, rival->id.class_name) != 0)
            return hp_obstacle(work, "it %s %s, which %s inherits beside %s", verb,
                               hp_member_text(work, &method->id),
                               hp_java_dotted(work->arena, (*entry)->name),
                               hp_member_text(work, &rival->id));
    }
    return NULL;
}

static hp_error *check_all_removed(hp_fixing *work, const hp_fixed_class *class,
                                   const hp_class_members *members) {
    HP_EACH (member, members) {
        if (*member->id.name == '<' || member->flags & HP_JAVA_SYNTHETIC ||
            hp_class_declared(&class->new, &member->id))
            continue;
        HP_TRY(hp_is_virtual(member) ? check_heirs(work, class->old, member, "removes")
                                     : check_removed(work, member));
    }
    return NULL;
}

hp_error *hp_check_hiding(hp_fixing *work, hp_fixed_class *class) {
    HP_EACH (member, &class->moved) {
        if ((*member)->flags & HP_JAVA_SYNTHETIC)
            continue;
        HP_TRY(check_added(work, class, *member));
        HP_TRY(check_heirs(work, &class->new, *member, "adds"));
    }
    HP_TRY(check_all_removed(work, class, &class->old->fields));
    return check_all_removed(work, class, &class->old->methods);
}
