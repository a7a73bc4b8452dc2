#include "java/patch/compose.h"

#include "java/classfile/assembly.h"
#include "java/classfile/spelling.h"
#include "java/classfile/transplant.h"

#include <string.h>

enum {
    MAX_LISTED = 20
};

typedef struct {
    hp_arena *arena;
    const hp_loader *loader;
    const hp_class *base;
    const hp_java_patch *patch;
    hp_class_editor *editor;
    hp_copy_outcome outcome;
} composition;

static const hp_class *on_disk(const composition *self, const char *name) {
    return self->loader->files.find(self->loader->files.context, name);
}

static const char *listed(hp_arena *arena, const hp_method_list *methods) {
    const char *list = "";
    for (size_t i = 0; i < methods->count && i < MAX_LISTED; i++)
        list = hp_format(arena, "%s\n%s", list, hp_java_place(arena, &methods->items[i]->id));
    return hp_format(arena, "%s%s", list, methods->count > MAX_LISTED ? "\n..." : "");
}

hp_error *hp_find_methods(const hp_class *class, const hp_java_member *typed,
                          hp_method_list *found) {
    hp_arena *arena = class->arena;
    hp_method_list overloads = {0};
    hp_method_list all = {0};
    HP_EACH (method, &class->methods) {
        bool is_named = strcmp(method->id.name, typed->name) == 0;
        if (is_named && hp_java_descriptor_matches(typed->descriptor, method->id.descriptor) &&
            (!(method->flags & HP_JAVA_BRIDGE) ||
             strcmp(typed->descriptor, method->id.descriptor) == 0))
            HP_PUSH(arena, found, method);
        if (*method->id.name != '<')
            HP_PUSH(arena, is_named ? &overloads : &all, method);
    }
    if (found->count)
        return NULL;
    if (overloads.count)
        return hp_refuse("there is no %s; these have that name:%s", hp_java_place(arena, typed),
                         listed(arena, &overloads));
    return hp_refuse(
        "%s declares no method %s; name an inherited one by the class that declares it. It has:%s",
        hp_java_dotted(arena, class->name), typed->name, listed(arena, &all));
}

hp_error *hp_ambiguous_method(hp_arena *arena, const hp_java_member *typed,
                              const hp_method_list *found) {
    return hp_refuse("%s is ambiguous; name one of these %zu:%s", hp_java_place(arena, typed),
                     found->count, listed(arena, found));
}

hp_error *hp_check_changeable(const hp_class *class, const hp_class_member *method) {
    const char *place = hp_java_place(class->arena, &method->id);
    if (method->flags & HP_JAVA_NATIVE)
        return hp_refuse("%s is native; patch its C function, which `symbols PID 'Java_*'` lists",
                         place);
    if (!hp_has_code(method))
        return hp_refuse("%s is abstract; change the methods that implement it", place);
    if (hp_is_intrinsic(class, method))
        return hp_refuse(
            "%s is an intrinsic: the JVM's compilers would go on using code of their own for it",
            place);
    return NULL;
}

const char *hp_after_word(const char *value, const char *word) {
    size_t length = strlen(word);
    if (strncmp(value, word, length) != 0 || (value[length] && value[length] != ' '))
        return NULL;
    return value + length + strspn(value + length, " ");
}

static void note_changed(composition *self, const hp_java_member *method) {
    self->outcome.detail =
        hp_format(self->arena, "%s%s%s\n", self->outcome.detail, method->name, method->descriptor);
}

bool hp_is_instrumented(const hp_class *class, const hp_class_member *method,
                        const hp_class *original) {
    const hp_class_member *twin = original ? hp_class_find(&original->methods, &method->id) : NULL;
    hp_java_references before = {0};
    hp_java_references now = {0};
    size_t kept = 0;
    if (!twin || !hp_succeeded(hp_method_uses(original, twin, &before)) ||
        !hp_succeeded(hp_method_uses(class, method, &now)))
        return false;
    HP_EACH (use, &now)
        kept += kept < before.count && hp_compare_references(use, &before.items[kept]) == 0;
    return kept == before.count && now.count > kept;
}

static hp_error *refuse_instrumented(const composition *self, const hp_java_member *method) {
    return hp_refuse("another agent has instrumented or redefined %s, and the patch would undo "
                     "that; --drop-instrumentation allows it",
                     hp_java_place(self->arena, method));
}

static hp_error *begin_method(composition *self, const hp_class_member *method) {
    HP_TRY(hp_check_changeable(self->base, method));
    if (self->patch->minds_agents && !self->patch->drops_instrumentation &&
        hp_is_instrumented(self->base, method, on_disk(self, self->base->name)))
        return refuse_instrumented(self, &method->id);
    note_changed(self, &method->id);
    return NULL;
}

/* A wrong class would make the JVM reject the whole of the patched one, so it is checked here. */
static hp_error *make_throw(composition *self, const hp_class_member *method, const char *typed) {
    const char *name = hp_java_slashed(self->arena, typed);
    hp_lineage lineage;
    if (!strchr(name, '/') && !on_disk(self, name))
        name = hp_format(self->arena, "java/lang/%s", name);
    HP_TRY(hp_lineage_of(self->arena, &self->loader->files, name, &lineage));
    if (!lineage.known.count)
        return hp_refuse("its loader has no class %s to throw; give the package too", typed);
    const hp_class *class = lineage.known.items[0];
    if (!hp_lineage_has(&lineage, "java/lang/Throwable") || class->flags & HP_JAVA_ABSTRACT)
        return hp_refuse("%s cannot be thrown: it is abstract, or no Throwable", typed);
    bool is_near = hp_java_same_package(name, self->base->name);
    for (int has_message = 1; has_message >= 0; has_message--) {
        const hp_class_member *constructor = hp_class_find(
            &class->methods,
            &(hp_java_member){name, "<init>", has_message ? "(Ljava/lang/String;)V" : "()V"});
        if (constructor && (is_near ? !(constructor->flags & HP_JAVA_PRIVATE)
                                    : constructor->flags & class->flags & HP_JAVA_PUBLIC))
            return hp_make_throw(
                self->editor, method, name,
                has_message ? hp_format(self->arena, "%s is disabled by hotpatch", method->id.name)
                            : NULL);
    }
    return hp_refuse("%s has no accessible constructor that takes a string, or nothing", typed);
}

/* A name without a signature means every overload. */
static hp_error *apply_set(composition *self, const hp_java_edit *edit) {
    hp_method_list methods = {0};
    const char *literal = hp_after_word(edit->value, "return");
    const char *thrown = hp_after_word(edit->value, "throw");
    HP_TRY(hp_find_methods(self->base, &edit->from, &methods));
    HP_EACH (method, &methods) {
        HP_TRY(begin_method(self, *method));
        HP_TRY(literal ? hp_make_return(self->editor, *method, literal)
                       : make_throw(self, *method, thrown ? thrown : ""));
    }
    return NULL;
}

static const hp_class *destination_class(composition *self, const char *name) {
    hp_class *added = hp_allocate(self->arena, 1, sizeof *added);
    HP_EACH (edit, &self->patch->edits)
        if (added && edit->kind == HP_JAVA_ADD && strcmp(edit->from.class_name, name) == 0)
            return hp_succeeded(hp_class_read(self->arena, edit->class_file, added)) ? added : NULL;
    return strcmp(name, self->base->name) == 0 ? self->base : on_disk(self, name);
}

/* Whether `to` has exactly the types of the source. No class can be loaded here to compare others.
 */
static bool fits_exactly(const composition *self, const hp_class_member *from,
                         const hp_class_member *to, hp_java_edit *edit) {
    bool has_receiver = !(from->flags & HP_JAVA_STATIC);
    bool is_static = to->flags & HP_JAVA_STATIC;
    bool is_same = strcmp(from->id.descriptor, to->id.descriptor) == 0;
    const char *const receivers[] = {self->base->name, "java/lang/Object"};
    edit->to.use = is_static ? HP_JAVA_INVOKE_STATIC : HP_JAVA_INVOKE_SPECIAL;
    edit->drops_receiver = has_receiver && is_static && is_same;
    if (!is_static)
        return has_receiver && is_same && to != from && hp_has_code(to) &&
               strcmp(to->id.class_name, self->base->name) == 0;
    for (size_t i = 0; has_receiver && i < HP_COUNT(receivers); i++)
        is_same =
            is_same || strcmp(to->id.descriptor, hp_java_with_receiver(self->arena, receivers[i],
                                                                       from->id.descriptor)) == 0;
    return is_same && to != from;
}

static hp_error *resolve_destination(composition *self, const hp_class_member *from,
                                     hp_java_edit *edit) {
    const hp_class *class = destination_class(self, edit->to.member.class_name);
    const char *place = hp_java_place(self->arena, &edit->to.member);
    hp_method_list found = {0};
    if (!class)
        return hp_refuse("its loader does not have the class of %s; bring it along with --with",
                         place);
    HP_TRY(hp_find_methods(class, &edit->to.member, &found));
    bool is_near = hp_java_same_package(class->name, self->base->name);
    HP_EACH (to, &found) {
        bool is_open = (*to)->flags & HP_JAVA_PRIVATE
                           ? class == self->base
                           : is_near || (*to)->flags & class->flags & HP_JAVA_PUBLIC;
        edit->to.member = (*to)->id;
        edit->to.is_interface = class->flags & HP_JAVA_INTERFACE;
        if (is_open && fits_exactly(self, from, *to, edit))
            return NULL;
    }
    return hp_refuse("%s is not accessible, or lacks exactly the types of %s", place,
                     hp_java_place(self->arena, &from->id));
}

static hp_error *apply_redirect(composition *self, hp_java_edit edit) {
    hp_method_list methods = {0};
    HP_TRY(hp_find_methods(self->base, &edit.from, &methods));
    if (methods.count != 1)
        return hp_ambiguous_method(self->arena, &edit.from, &methods);
    const hp_class_member *from = methods.items[0];
    HP_TRY(begin_method(self, from));
    /* A shaded copy goes to its own method, if the destination is in the source's class. */
    if (strcmp(edit.to.member.class_name, edit.from.class_name) == 0)
        edit.to.member.class_name = self->base->name;
    if (!edit.to.use)
        HP_TRY(resolve_destination(self, from, &edit));
    else if (strcmp(edit.to.member.class_name, self->base->name) == 0)
        HP_TRY(hp_find_methods(self->base, &edit.to.member, &(hp_method_list){0}));
    int taken = hp_java_argument_slots(edit.to.member.descriptor) +
                (edit.to.use != HP_JAVA_INVOKE_STATIC) + edit.drops_receiver;
    if (taken != hp_java_argument_slots(from->id.descriptor) + !(from->flags & HP_JAVA_STATIC))
        return hp_refuse("%s is static in one version of its class, and not in another",
                         hp_java_place(self->arena, &from->id));
    return hp_make_forward(self->editor, from, &edit.to, edit.drops_receiver);
}

/* Where other agents have changed the class, its file tells which version it is. */
static hp_error *apply_replacement(composition *self, const hp_java_edit *edit) {
    hp_class pin;
    hp_class donor;
    HP_TRY(hp_class_read(self->arena, edit->pin, &pin));
    HP_TRY(hp_class_read(self->arena, edit->class_file, &donor));
    bool is_pristine = hp_same_class(&pin, self->base);
    const hp_class *original = is_pristine ? NULL : on_disk(self, pin.name);
    if (!is_pristine && !(original && hp_same_class(&pin, original))) {
        self->outcome.state = HP_COPY_OTHER_VERSION;
        return NULL;
    }
    HP_EACH (method, &donor.methods) {
        const hp_class_member *live = hp_class_find(&self->base->methods, &method->id);
        if (!live || (!is_pristine && !self->patch->drops_instrumentation &&
                      !hp_same_method(self->base, live, &pin)))
            return refuse_instrumented(self, &method->id);
        HP_TRY(hp_check_changeable(self->base, live));
        HP_TRY(hp_transplant_method(&donor, method, NULL, self->editor, &live->id, live->flags));
        note_changed(self, &live->id);
    }
    /* Java 8 lets code call the static methods of interfaces. */
    if (self->editor->version == HP_CLASS_VERSION_7 && donor.version > HP_CLASS_VERSION_7)
        self->editor->version = HP_CLASS_VERSION_8;
    return NULL;
}

static hp_error *check_no_override(const composition *self, const hp_java_edit *edit) {
    const char *place = hp_java_place(self->arena, &edit->from);
    HP_EACH (supertype, &self->base->supertypes) {
        hp_lineage lineage;
        HP_TRY(hp_lineage_of(self->arena, &self->loader->files, *supertype, &lineage));
        const hp_class_member *inherited = hp_lineage_find(&lineage, 0, &edit->from);
        if (inherited && !(inherited->flags & HP_JAVA_PRIVATE))
            return hp_refuse("the patch adds or removes %s, which overrides a method of %s", place,
                             hp_java_dotted(self->arena, inherited->id.class_name));
        if (lineage.unknown.count)
            return hp_refuse("%s may override a method of %s, whose file cannot be read", place,
                             hp_java_dotted(self->arena, lineage.unknown.items[0]));
    }
    return NULL;
}

static hp_error *apply_edit(composition *self, const hp_java_edit *edit) {
    switch (edit->kind) {
    case HP_JAVA_SET:
        return apply_set(self, edit);
    case HP_JAVA_REDIRECT:
        return apply_redirect(self, *edit);
    case HP_JAVA_NO_OVERRIDE:
        return check_no_override(self, edit);
    default:
        return apply_replacement(self, edit);
    }
}

/* Two versions of a library share many classes. Such a class is left alone with the rest of its
 * version. If its own file differs too, the jar was replaced, and the files tell nothing. */
static bool is_of_other_version(const composition *self) {
    const hp_loader *loader = self->loader;
    bool has_other_file = false;
    HP_EACH (spared, &self->patch->spared)
        if (hp_describe_same_loader(*spared, loader->description))
            return true;
    if (self->patch->edits.count == 1 || loader->knows(loader->context, self->patch))
        return false;
    HP_EACH (edit, &self->patch->edits) {
        const hp_class *file =
            edit->kind == HP_JAVA_REPLACE ? on_disk(self, edit->from.class_name) : NULL;
        hp_class pin;
        if (!file || !hp_succeeded(hp_class_read(self->arena, edit->pin, &pin)) ||
            hp_same_class(&pin, file))
            continue;
        if (hp_edit_covers(edit, self->base->name))
            return false;
        has_other_file = true;
    }
    return has_other_file;
}

static hp_error *apply_patch(composition *self, hp_class *class) {
    hp_bytes file;
    if (is_of_other_version(self))
        self->outcome.state = HP_COPY_OTHER_VERSION;
    HP_TRY(hp_editor_open(class, &self->editor));
    HP_EACH (edit, &self->patch->edits)
        if (hp_edit_covers(edit, class->name) && self->outcome.state == HP_COPY_PATCHED)
            HP_TRY(apply_edit(self, edit));
    if (self->outcome.state != HP_COPY_PATCHED)
        return NULL;
    HP_TRY(hp_editor_write(self->editor, &file));
    HP_TRY(self->loader->admit(self->loader->context, self->patch));
    return hp_class_read(self->arena, file, class);
}

static bool replaces_methods(const hp_java_patch *patch) {
    HP_EACH (edit, &patch->edits)
        if (edit->kind == HP_JAVA_REPLACE)
            return true;
    return false;
}

hp_error *hp_compose(const hp_ledger *ledger, const hp_loader *loader, const hp_class *base,
                     hp_copy_outcomes *outcomes, hp_bytes *file) {
    hp_class class = *base;
    for (int replaces = 1; replaces >= 0; replaces--) {
        HP_EACH (patch, &ledger->patches) {
            if (replaces_methods(patch) != replaces || !hp_patch_covers(patch, base->name))
                continue;
            bool is_chosen = strstr(loader->description, patch->loader);
            composition self = {
                base->arena, loader, base, patch,
                .outcome = {patch->serial, is_chosen ? HP_COPY_PATCHED : HP_COPY_OTHER_LOADER, ""}};
            hp_error *error = is_chosen ? apply_patch(&self, &class) : NULL;
            if (error)
                self.outcome = (hp_copy_outcome){patch->serial, HP_COPY_OBSTRUCTED,
                                                 hp_format(base->arena, "%s", error->message)};
            hotpatch_error_free(error);
            HP_PUSH(base->arena, outcomes, self.outcome);
        }
    }
    *file = class.file;
    return hp_arena_check(base->arena);
}
