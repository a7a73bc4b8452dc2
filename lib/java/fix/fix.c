#include "java/fix/work.h"

#include "base/patch_id.h"
#include "java/classfile/spelling.h"

#include <string.h>

enum {
    SUFFIX_BYTES = 4,
    MAX_SHOWN = 100
};

static int compare_classes(const void *one, const void *other) {
    return strcmp(((const hp_fixed_class *)one)->new.name,
                  ((const hp_fixed_class *)other)->new.name);
}

static bool differs(const hp_fixing *work, const hp_jar_class *entry) {
    const hp_class *old = hp_old_class(work, entry->name);
    return !old || !hp_bytes_equal(old->file, entry->contents);
}

/* Where nested jars have several classes of one name, the one that runs must be among them. */
static hp_error *add_class(hp_fixing *work, size_t index) {
    const hp_jar_view *all = work->recompiled;
    const hp_jar_class *entry = all->items[index];
    hp_fixed_class class = {.old = hp_old_class(work, entry->name)};
    if (hp_jar_find(all, entry->name) != index)
        return NULL;
    for (size_t i = index; i < all->count && strcmp(all->items[i]->name, entry->name) == 0; i++) {
        HP_TRY(hp_class_read(work->arena, all->items[i]->contents, &class.new));
        bool is_last = i + 1 == all->count || strcmp(all->items[i + 1]->name, entry->name) != 0;
        if (!class.old || (is_last && i == index) || hp_same_class(class.old, &class.new)) {
            HP_PUSH(work->arena, &work->classes, class);
            return NULL;
        }
    }
    return hp_obstacle(work, "the jar has %s twice, as %s and %s; keep the one for this JVM",
                       hp_java_dotted(work->arena, entry->name), entry->path,
                       all->items[index + 1]->path);
}

/* A class whose file is unchanged may still use a number that has changed its meaning. So a nest is
 * taken whole if any of its classes differs. */
static hp_error *gather_classes(hp_fixing *work) {
    const hp_jar_view *all = work->recompiled;
    hp_buffer contents = {.arena = work->arena};
    uint8_t hash[SHA256_DIGEST_LENGTH];
    for (hp_range nest = {0}; nest.start < all->count; nest.start = nest.end) {
        bool is_changed = false;
        for (; nest.end < all->count &&
               hp_same_nest(all->items[nest.start]->name, all->items[nest.end]->name);
             nest.end++)
            is_changed = is_changed || differs(work, all->items[nest.end]);
        for (size_t i = nest.start; is_changed && i < nest.end; i++)
            HP_TRY(add_class(work, i));
    }
    HP_EACH (class, &work->classes) {
        hp_put(&contents, class->new.file.bytes, class->new.file.size);
        if (class->old)
            hp_put(&contents, class->old->file.bytes, class->old->file.size);
    }
    hp_hash(contents.bytes, contents.size, hash);
    /* The x keeps the name from looking like one that javac has numbered. */
    work->suffix = hp_format(work->arena, HP_JAVA_ADDED_MARK "x%s",
                             hp_hex(work->arena, hash, SUFFIX_BYTES, ""));
    return NULL;
}

static hp_error *rename_classes(hp_fixing *work) {
    hp_new_names names = {0};
    HP_TRY(hp_choose_names(work, &names));
    HP_SORT(&names, hp_compare_new_names);
    HP_EACH (class, &work->classes) {
        HP_TRY(hp_rename(&names, &class->new));
        class->old =
            strstr(class->new.name, work->suffix) ? NULL : hp_old_class(work, class->new.name);
    }
    HP_SORT(&work->classes, compare_classes);
    return NULL;
}

static hp_error *check_replaceable(hp_fixing *work, const hp_fixed_class *class,
                                   const hp_class_member *method) {
    const char *text = hp_member_text(work, &method->id);
    hp_early_use use = HP_NOT_AT_START;
    HP_TRY(hp_find_early_use(work, method, &use));
    if (use == HP_ONLY_AT_START)
        return hp_obstacle(work, "it changes %s, which only a static initialiser calls", text);
    if (use == HP_ALSO_AT_START && strcmp(method->id.name, "<init>") != 0)
        HP_TRY(hp_fix_note(work, "a static initialiser that has run keeps what the old %s gave it",
                           text));
    if (strcmp(method->id.name, "$deserializeLambda$") == 0)
        return hp_obstacle(work, "it changes the serialisable lambdas of %s",
                           hp_java_dotted(work->arena, class->new.name));
    if (strcmp(method->id.name, "<init>") == 0)
        HP_TRY(hp_fix_note(work, "objects that exist stay as the old %s made them", text));
    HP_PUSH(work->arena, &work->fix->changed, text);
    return NULL;
}

/* The running class keeps its version, so the new code must be of a kind that it can hold. */
static hp_error *check_versions(hp_fixing *work, const hp_fixed_class *class,
                                const hp_class_editor *donor) {
    unsigned old = class->old->version;
    bool is_too_old = old >= HP_CLASS_VERSION_7 && class->new.version < HP_CLASS_VERSION_7;
    bool is_too_new = old < HP_CLASS_VERSION_7 && donor->bootstraps.count;
    return is_too_old || is_too_new
               ? hp_obstacle(work, "%s was compiled for Java %u; compile the fix for that too",
                             hp_java_dotted(work->arena, class->new.name),
                             old - HP_CLASS_VERSION_BIAS)
               : NULL;
}

/* The donor is a class file that holds only the methods whose code changes. */
static hp_error *replace_methods(hp_fixing *work, const hp_fixed_class *class,
                                 hp_java_edits *edits) {
    hp_code_home home = {work, .class = class};
    hp_relinker relinker = hp_relinker_for(&home);
    hp_java_edit edit = {HP_JAVA_REPLACE, {class->new.name, "", ""}, .pin = class->old->file};
    hp_class_editor *donor = NULL;
    HP_TRY(hp_editor_new(work->arena, class->new.name, class->new.version, &donor));
    HP_EACH (method, &class->new.methods) {
        const hp_class_member *twin = hp_class_find(&class->old->methods, &method->id);
        const char *texts[2] = {"", ""};
        if (!twin || !hp_has_code(method) || strcmp(method->id.name, "<clinit>") == 0)
            continue;
        HP_TRY(hp_spell_method(class->old, twin, NULL, &texts[0]));
        HP_TRY(hp_spell_method(&class->new, method, &relinker, &texts[1]));
        if (strcmp(texts[0], texts[1]) == 0)
            continue;
        HP_TRY(check_replaceable(work, class, method));
        HP_TRY(hp_carry_method(&home, method, donor, &method->id, method->flags));
    }
    if (!donor->methods.count && !class->moved.count)
        return NULL;
    HP_TRY(check_versions(work, class, donor));
    HP_TRY(hp_editor_write(donor, &edit.class_file));
    HP_PUSH(work->arena, edits, edit);
    return NULL;
}

static bool names(const hp_java_edit *user, const char *name) {
    return memmem(user->class_file.bytes, user->class_file.size, name, strlen(name));
}

/* An added class that has kept its file is one that no code uses. */
static hp_error *check_initialised(hp_fixing *work, const hp_java_edit *added) {
    const char *name = added->from.class_name;
    const char *suffix = strstr(name, work->suffix);
    const hp_fixed_class *host =
        suffix && strcmp(suffix, work->suffix) == 0
            ? hp_fixed_class_named(work, hp_format(work->arena, "%.*s", (int)(suffix - name), name))
            : NULL;
    if (!host || !host->initialisers_call)
        return NULL;
    const char *text = hp_member_text(work, &added->from);
    return added->class_file.size
               ? hp_obstacle(work,
                             "no changed code uses the new static fields of %s, so their "
                             "initialisers might never run",
                             text)
               : hp_fix_note(work,
                             "where %s is initialised after the patch, the initialisers of its new "
                             "fields wait for their first use",
                             text);
}

/* Moves to `edits` those of the added classes that its code uses, directly or not. */
static hp_error *keep_used(hp_fixing *work, hp_java_edits *added, hp_java_edits *edits) {
    for (size_t i = 0; i < edits->count; i++) {
        HP_EACH (class, added) {
            if (class->class_file.size && names(&edits->items[i], class->from.class_name)) {
                HP_PUSH(work->arena, edits, *class);
                class->class_file.size = 0;
            }
        }
    }
    HP_EACH (class, added) {
        const char *name = class->from.class_name;
        const char *text = hp_member_text(work, &class->from);
        HP_TRY(check_initialised(work, class));
        if (!hp_fixed_class_named(work, name) || hp_is_numbered_class(name))
            continue;
        if (class->class_file.size)
            HP_TRY(
                hp_fix_note(work, "%s is left out: it is new, and no changed code uses it", text));
        else
            HP_PUSH(work->arena, &work->fix->added, text);
    }
    return NULL;
}

/* New classes are defined while the first changed class is being loaded. One that inherits from
 * such a class would need it to be there already. */
static hp_error *check_supertypes(hp_fixing *work, const hp_java_edits *edits,
                                  const hp_java_edit *added, const hp_lineage *lineage) {
    const hp_fixed_class *class = hp_fixed_class_named(work, added->from.class_name);
    for (size_t i = 0; class && i < class->new.supertypes.count; i++) {
        const hp_class *supertype = hp_old_class(work, class->new.supertypes.items[i]);
        if (supertype && hp_attribute_named(&supertype->attributes, "PermittedSubclasses").bytes)
            HP_TRY(hp_obstacle(work, "it adds %s to the sealed type %s",
                               hp_member_text(work, &added->from),
                               hp_java_dotted(work->arena, supertype->name)));
    }
    HP_EACH (edit, edits)
        if (edit->kind == HP_JAVA_REPLACE && hp_lineage_has(lineage, edit->from.class_name))
            HP_TRY(hp_obstacle(work, "it adds %s, which inherits from %s, a class that it changes",
                               hp_member_text(work, &added->from),
                               hp_member_text(work, &edit->from)));
    return NULL;
}

/* The replacements come first, and each added class after its supertypes. */
static hp_error *put_in_order(hp_fixing *work, const hp_java_edits *edits) {
    hp_java_edits checks = work->fix->edits;
    hp_ranges order = {0}; /* the number of supertypes, and the edit's index */
    work->fix->edits = (hp_java_edits){0};
    HP_EACH (edit, edits) {
        hp_lineage lineage = {0};
        if (edit->kind == HP_JAVA_ADD) {
            HP_TRY(hp_new_lineage(work, edit->from.class_name, &lineage));
            HP_TRY(check_supertypes(work, edits, edit, &lineage));
        }
        size_t index = (size_t)(edit - edits->items);
        HP_PUSH(work->arena, &order,
                (hp_range){(lineage.known.count + lineage.unknown.count) << 32 | index, index});
    }
    HP_SORT(&order, hp_compare_starts);
    HP_EACH (place, &order)
        HP_PUSH(work->arena, &work->fix->edits, edits->items[place->end]);
    HP_EACH (check, &checks)
        HP_PUSH(work->arena, &work->fix->edits, *check);
    return NULL;
}

static hp_error *refuse_all(hp_arena *arena, const char *heading, const hp_strings *reasons) {
    const char *list = "";
    for (size_t i = 0; i < reasons->count && i < MAX_SHOWN; i++)
        list = hp_format(arena, "%s\n%s", list, reasons->items[i]);
    if (reasons->count > MAX_SHOWN)
        list = hp_format(arena, "%s\nand %zu more", list, reasons->count - MAX_SHOWN);
    return hp_refuse("%s:%s", heading, list);
}

static hp_error *check_count(size_t count) {
    return count > HP_MAX_CHANGED_CLASSES
               ? hp_refuse("a patch may change %d classes and add as many; are both jars of one "
                           "version, and from one compiler?",
                           HP_MAX_CHANGED_CLASSES)
               : NULL;
}

static hp_error *compare_all(hp_fixing *work, hp_java_edits *edits) {
    size_t new_classes = 0;
    HP_EACH (class, &work->classes) {
        HP_TRY(class->old ? hp_compare_shapes(work, class) : check_count(++new_classes));
        if (class->old)
            HP_TRY(hp_move_changed_statics(work, class));
    }
    HP_EACH (class, &work->classes) {
        if (!class->old)
            continue;
        HP_TRY(hp_compare_initialisers(work, class));
        HP_TRY(replace_methods(work, class, edits));
        HP_TRY(check_count(edits->count));
    }
    return NULL;
}

hp_error *hp_make_fix(hp_arena *arena, const hp_jar_view *recompiled, const hp_class_finder *old,
                      hp_fix *fix) {
    hp_fixing work = {arena, recompiled, old, .fix = fix};
    hp_java_edits edits = {0};
    hp_java_edits added = {0};
    *fix = (hp_fix){0};
    HP_TRY(gather_classes(&work));
    HP_TRY(rename_classes(&work));
    HP_TRY(compare_all(&work, &edits));
    HP_TRY(hp_write_added_classes(&work, &added));
    HP_TRY(keep_used(&work, &added, &edits));
    HP_TRY(put_in_order(&work, &edits));
    if (work.obstacles.count)
        return refuse_all(arena, "a running JVM cannot take this fix", &work.obstacles);
    if (!fix->changed.count && (fix->notes.count || fix->added.count))
        return refuse_all(arena, "it changes the code of no method, so it would have no effect",
                          fix->notes.count ? &fix->notes : &fix->added);
    return hp_arena_check(arena);
}

hp_error *hp_add_classes(hp_arena *arena, const hp_jar_view *classes, hp_java_edits *edits,
                         const char **suffix) {
    hp_fix fix = {0};
    hp_fixing work = {arena, classes, .fix = &fix};
    hp_java_edits added = {0};
    HP_TRY(check_count(classes->count));
    HP_TRY(gather_classes(&work));
    HP_TRY(rename_classes(&work));
    HP_TRY(hp_write_added_classes(&work, &added));
    HP_TRY(put_in_order(&work, &added));
    HP_EACH (edit, &fix.edits)
        HP_PUSH(arena, edits, *edit);
    *suffix = work.suffix;
    return work.obstacles.count ? refuse_all(arena, "the classes cannot be added", &work.obstacles)
                                : NULL;
}
