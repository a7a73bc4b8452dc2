#include "java/change/change.h"

#include "java/classfile/spelling.h"

#include <ctype.h>
#include <string.h>

bool hp_may_share_loader(const hp_java_patch *one, const hp_java_patch *other) {
    return strstr(one->loader, other->loader) || strstr(other->loader, one->loader);
}

static bool can_read(hp_arena *arena, hp_bytes file, hp_class *class) {
    return hp_succeeded(hp_class_read(arena, file, class));
}

static bool replace_same_class(const hp_java_edit *one, const hp_java_edit *other) {
    return one->kind == HP_JAVA_REPLACE && other->kind == HP_JAVA_REPLACE &&
           strcmp(one->from.class_name, other->from.class_name) == 0;
}

/* Code that uses what a patch adds, or what javac numbers, reads differently in the rebuilt jar. */
static bool is_comparable(const hp_class *class, const hp_class_member *method) {
    const char *text = "";
    if (!hp_succeeded(hp_spell_method(class, method, NULL, &text)))
        return false;
    for (const char *at = text; (at = strchr(at, '$')); at++)
        if (isdigit((unsigned char)at[1]))
            return false;
    return !strstr(text, HP_JAVA_ADDED_MARK);
}

/* Whether `next` is the rebuilt class that the edit was made from, as far as their code tells. */
static bool leads_to(const hp_java_edit *edit, hp_bytes next_file) {
    HP_SCRATCH(scratch);
    hp_class old;
    hp_class donor;
    hp_class next;
    if (!can_read(&scratch, edit->pin, &old) || !can_read(&scratch, edit->class_file, &donor) ||
        !can_read(&scratch, next_file, &next) || hp_same_class(&old, &next))
        return false;
    /* How a call is spelled depends on which methods are private, and a donor has only a few. */
    hp_class whole = donor;
    whole.methods = next.methods;
    bool shows_fix = !donor.methods.count;
    HP_EACH (method, &old.methods) {
        const hp_class_member *changed = hp_class_find(&donor.methods, &method->id);
        const hp_class *home = changed ? &whole : &old;
        const hp_class_member *expected = changed ? changed : method;
        /* A change of one of these shows in the edit only as a change of its users. */
        bool is_indirect = strchr(method->id.name, '$') || strcmp(method->id.name, "<clinit>") == 0;
        if (!hp_has_code(method))
            continue;
        shows_fix = shows_fix || ((changed || is_indirect) && !hp_same_method(&old, method, &next));
        if (!is_indirect && (changed || hp_class_find(&next.methods, &method->id)) &&
            is_comparable(home, expected) && !hp_same_method(home, expected, &next))
            return false;
    }
    return shows_fix;
}

/* A new class runs under another name, so a patch for its own name would wait for ever. */
static bool adds_class_of(const hp_java_patch *patch, const hp_java_edit *later) {
    HP_SCRATCH(scratch);
    const char *name = later->from.class_name;
    const char *start = hp_format(&scratch, "%s" HP_JAVA_ADDED_MARK, name);
    const char *nested = strrchr(name, '$');
    if (later->kind != HP_JAVA_REPLACE || (nested && isdigit((unsigned char)nested[1])) ||
        hp_patch_covers(patch, name))
        return false;
    HP_EACH (edit, &patch->edits)
        if (edit->kind == HP_JAVA_ADD &&
            strncmp(edit->from.class_name, start, strlen(start)) == 0 &&
            !strstr(edit->from.class_name, HP_JAVA_ACCESS_SUFFIX))
            return true;
    return false;
}

const hp_java_patch *hp_java_predecessor(const hp_jvm *jvm, const hp_java_patch *patch,
                                         bool meets_other_version) {
    HP_EACH (other, &jvm->ledger.patches) {
        if (other->serial == patch->serial || !other->copies[HP_COPY_PATCHED] ||
            !hp_may_share_loader(other, patch))
            continue;
        HP_EACH (own, &patch->edits) {
            if (adds_class_of(other, own))
                return other;
            HP_EACH (edit, &other->edits)
                if (meets_other_version && replace_same_class(edit, own) &&
                    leads_to(edit, own->pin))
                    return other;
        }
    }
    return NULL;
}

const char *hp_explain_predecessor(hp_arena *arena, const hp_java_patch *predecessor) {
    return hp_format(arena,
                     "it was made against the jar that %s leads to, and patches do not chain; "
                     "build one with both fixes against the jar that the JVM loaded",
                     predecessor->name);
}

const hp_java_member *hp_outlasting_method(hp_arena *arena, const hp_java_edit *edit,
                                           const hp_class *running, const hp_java_patch *later) {
    hp_class pin;
    hp_class donor;
    hp_class later_donor = {0};
    if (edit->kind != HP_JAVA_REPLACE || !can_read(arena, edit->pin, &pin) ||
        !hp_same_class(&pin, running) || !can_read(arena, edit->class_file, &donor))
        return NULL;
    HP_EACH (own, &later->edits)
        if (replace_same_class(edit, own) && !can_read(arena, own->class_file, &later_donor))
            return NULL;
    HP_EACH (method, &donor.methods)
        if (!hp_class_find(&later_donor.methods, &method->id))
            return &method->id;
    return NULL;
}

/* The length of an added class's name without the mark, or 0 if it holds no field of the fix. */
static size_t stem_of(const hp_java_edit *edit) {
    const char *name = edit->from.class_name;
    const char *mark = edit->kind == HP_JAVA_ADD ? strstr(name, HP_JAVA_ADDED_MARK) : NULL;
    return mark && !strstr(mark, HP_JAVA_ACCESS_SUFFIX) ? (size_t)(mark - name) : 0;
}

static bool may_hold_state(const hp_class_member *field) {
    const char *type = field->id.descriptor;
    bool is_immutable = strlen(type) == 1 || strcmp(type, "Ljava/lang/String;") == 0 ||
                        strcmp(type, "Ljava/util/regex/Pattern;") == 0;
    return field->flags & HP_JAVA_STATIC && *field->id.name != '$' &&
           !(field->flags & HP_JAVA_FINAL && is_immutable);
}

static const char *shared_field(hp_arena *arena, const hp_java_edit *old, const hp_java_edit *new) {
    const char *name = old->from.class_name;
    size_t stem = stem_of(old);
    hp_class classes[2];
    if (!stem || stem != stem_of(new) || strncmp(name, new->from.class_name, stem) != 0 ||
        strcmp(name, new->from.class_name) == 0 || !can_read(arena, old->class_file, &classes[0]) ||
        !can_read(arena, new->class_file, &classes[1]))
        return NULL;
    HP_EACH (field, &classes[0].fields)
        HP_EACH (twin, &classes[1].fields)
            if (strcmp(field->id.name, twin->id.name) == 0 && may_hold_state(field))
                return hp_format(arena, "%.*s.%s", (int)stem, hp_java_dotted(arena, name),
                                 field->id.name);
    return NULL;
}

const char *hp_restarted_field(hp_arena *arena, const hp_java_patch *earlier,
                               const hp_java_patch *later) {
    if (!earlier->copies[HP_COPY_PATCHED] || !hp_may_share_loader(earlier, later))
        return NULL;
    HP_EACH (old, &earlier->edits) {
        HP_EACH (new, &later->edits) {
            const char *field = shared_field(arena, old, new);
            if (field)
                return field;
        }
    }
    return NULL;
}
