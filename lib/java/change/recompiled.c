/* A class file or jar does not say what it was made against. So it is compared with the classes of
 * this JVM, and pinned to those: a copy that is loaded later gets it only if it is the same. */
#include "java/change/change.h"

#include "java/classfile/spelling.h"
#include "java/fix/fix.h"
#include "java/patch/compose.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name; /* NULL until it has been looked for */
    const hp_class *class;
} known_class;

typedef struct {
    hp_jvm *jvm;
    const hp_java_patch *patch;
    hp_jar_view recompiled;
    known_class *counterparts;     /* one for each of those */
    HP_VECTOR(known_class) others; /* their supertypes, and the classes that they use */
    hp_java_copies loaders;        /* one class of each loader that has any of them */
    bool has_replaced_jar;
    hp_error *failure;
} running_classes;

/* A loader goes on reading a jar that it has open, while its name gives the file that replaced it.
 */
static bool holds_deleted_jar(const hp_process *process) {
    HP_SCRATCH(scratch);
    DIR *files = opendir(hp_format(&scratch, "/proc/%d/fd", process->pid));
    bool is_found = !files;
    for (const struct dirent *entry = NULL; !is_found && (entry = readdir(files));) {
        char path[PATH_MAX] = "";
        is_found = readlinkat(dirfd(files), entry->d_name, path, sizeof path - 1) > 0 &&
                   strstr(path, "ar (deleted)");
    }
    if (files)
        closedir(files);
    return is_found;
}

static hp_error *add_loader(running_classes *self, const hp_java_copy *copy) {
    HP_EACH (known, &self->loaders)
        if (hp_same_loader(known, copy))
            return NULL;
    HP_PUSH(self->jvm->arena, &self->loaders, *copy);
    return NULL;
}

static hp_error *find_loaders(running_classes *self) {
    HP_EACH (class, &self->recompiled) {
        hp_java_copies copies = {0};
        HP_TRY(hp_jvm_loaded_copies(self->jvm, (*class)->name, self->patch->loader, &copies));
        HP_EACH (copy, &copies)
            HP_TRY(add_loader(self, copy));
    }
    return add_loader(self, &(hp_java_copy){.loader = "the system's"});
}

static hp_error *parse(hp_arena *arena, hp_bytes file, const hp_class **class) {
    hp_class *parsed = NULL;
    HP_NEW(arena, parsed, 1);
    *class = hp_succeeded(hp_class_read(arena, file, parsed)) ? parsed : NULL;
    return hp_arena_check(arena);
}

static bool is_instrumented(const hp_class *live, const hp_class *original) {
    bool has_additions = false;
    HP_EACH (method, &original->methods) {
        const hp_class_member *twin = hp_class_find(&live->methods, &method->id);
        bool is_extended = twin && hp_is_instrumented(live, twin, original);
        if (!is_extended && !hp_same_method(original, method, live))
            return false;
        has_additions = has_additions || is_extended;
    }
    return has_additions;
}

/* What another agent has added to a class would look like something that the fix takes away. So
 * such a class is known by its file, and the agent then keeps the additions or refuses. */
static hp_error *read_copy(running_classes *self, const hp_java_copy *copy, bool is_recompiled,
                           const hp_class **class) {
    hp_jvm *jvm = self->jvm;
    const hp_class *original = NULL;
    hp_class *live = NULL;
    hp_bytes file;
    HP_NEW(jvm->arena, live, 1);
    HP_TRY(hp_jvm_read_class(jvm, copy->handle, live));
    *class = live;
    if (!is_recompiled || !hp_jvm_has_other_agents(jvm))
        return NULL;
    HP_TRY(hp_jvm_read_file(jvm, copy->handle, copy->name, &file));
    HP_TRY(parse(jvm->arena, file, &original));
    if (original && (hp_same_class(original, live) || is_instrumented(live, original)))
        *class = original;
    else if (!self->patch->drops_instrumentation)
        return hp_refuse("another agent may have changed %s, which is not as its file on disk; "
                         "make a patch with hotpatch-build, or allow that agent's work to be lost "
                         "with --drop-instrumentation",
                         hp_java_dotted(jvm->arena, copy->name));
    return NULL;
}

static hp_error *read_copies(running_classes *self, const hp_java_copies *copies,
                             bool is_recompiled, const hp_class **class) {
    HP_TRY(read_copy(self, copies->items, is_recompiled, class));
    for (size_t i = 1; is_recompiled && i < copies->count; i++) {
        const hp_class *other = NULL;
        HP_TRY(read_copy(self, &copies->items[i], true, &other));
        if (!hp_same_class(*class, other))
            return hp_refuse("two loaders have different versions of %s; choose one with --loader, "
                             "or make a patch with hotpatch-build:\n%s\n%s",
                             hp_java_dotted(self->jvm->arena, other->name), copies->items[0].loader,
                             copies->items[i].loader);
    }
    return NULL;
}

/* A class is loaded only if it may have changed, so that a big jar does not fill the JVM. */
static hp_error *look_for(running_classes *self, const char *name, const hp_jar_class *recompiled,
                          const hp_class **class) {
    hp_jvm *jvm = self->jvm;
    const char *wanted = recompiled ? self->patch->loader : "";
    hp_java_copies copies = {0};
    HP_TRY(hp_jvm_loaded_copies(jvm, name, wanted, &copies));
    for (size_t i = 0; !copies.count && i < self->loaders.count; i++) {
        uint32_t beside = self->loaders.items[i].handle;
        hp_bytes file;
        HP_TRY(hp_jvm_read_file(jvm, beside, name, &file));
        bool is_trusted =
            file.size && (!recompiled ||
                          (!self->has_replaced_jar && hp_bytes_equal(file, recompiled->contents)));
        if (!is_trusted)
            HP_TRY(hp_jvm_load_copy(jvm, beside, name, wanted, &copies));
        if (!copies.count && file.size)
            return parse(jvm->arena, file, class);
    }
    return copies.count ? read_copies(self, &copies, recompiled, class) : NULL;
}

static hp_error *find(running_classes *self, const char *name, const hp_class **class) {
    size_t index = hp_jar_find(&self->recompiled, name);
    bool is_recompiled = index < self->recompiled.count;
    known_class *known = is_recompiled ? &self->counterparts[index] : NULL;
    HP_EACH (other, &self->others)
        if (!known && strcmp(other->name, name) == 0)
            known = other;
    if (!known) {
        HP_PUSH(self->jvm->arena, &self->others, (known_class){0});
        known = &self->others.items[self->others.count - 1];
    }
    if (!known->name) {
        known->name = name;
        HP_TRY(look_for(self, name, is_recompiled ? self->recompiled.items[index] : NULL,
                        &known->class));
    }
    *class = known->class;
    return NULL;
}

static const hp_class *find_running(void *context, const char *name) {
    running_classes *self = context;
    const hp_class *class = NULL;
    if (!self->failure)
        self->failure = find(self, name, &class);
    return class;
}

static hp_error *check_releases(const running_classes *self, uint32_t release) {
    const size_t version_offset = 6;
    HP_EACH (class, &self->recompiled) {
        const hp_class *old = self->counterparts[class - self->recompiled.items].class;
        if (hp_java_number((*class)->contents, version_offset, 2) >
                release + HP_CLASS_VERSION_BIAS &&
            old && !hp_bytes_equal(old->file, (*class)->contents))
            return hp_refuse("%s was compiled for a newer Java; use javac --release %u",
                             hp_java_dotted(self->jvm->arena, (*class)->name), release);
    }
    return NULL;
}

static bool has_any(const running_classes *self) {
    for (size_t i = 0; i < self->recompiled.count; i++)
        if (self->counterparts[i].class)
            return true;
    return false;
}

/* That one of two copies is what runs does not show that the other is not the fix. */
static hp_error *check_namesakes(const running_classes *self) {
    hp_arena *arena = self->jvm->arena;
    const hp_jar_view *all = &self->recompiled;
    for (size_t i = 1; i < all->count; i++) {
        const hp_jar_class *one = all->items[i - 1];
        const hp_jar_class *other = all->items[i];
        hp_class classes[2];
        if (strcmp(one->name, other->name) != 0 ||
            !self->counterparts[hp_jar_find(all, one->name)].class)
            continue;
        HP_TRY(hp_class_read(arena, one->contents, &classes[0]));
        HP_TRY(hp_class_read(arena, other->contents, &classes[1]));
        if (!hp_same_class(&classes[0], &classes[1]))
            return hp_refuse("the jar has %s twice, as %s and %s; keep the one that is to run, or "
                             "make a patch with hotpatch-build",
                             hp_java_dotted(arena, one->name), one->path, other->path);
    }
    return NULL;
}

/* The jar was compared with the classes as they are without patches, so it undoes none. */
static hp_error *check_earlier(const running_classes *self, const hp_java_patch *earlier) {
    hp_jvm *jvm = self->jvm;
    HP_EACH (edit, &earlier->edits) {
        size_t index = hp_jar_find(&self->recompiled, edit->from.class_name);
        const hp_class *running = self->counterparts[index].class;
        const hp_java_member *kept =
            running ? hp_outlasting_method(jvm->arena, edit, running, self->patch) : NULL;
        if (kept && !self->patch->edits.count)
            return hp_refuse("it has the code from before %s, which would stay in force; to go "
                             "back, revert that",
                             earlier->name);
        if (kept)
            hp_notice(jvm->program, "%s keeps the code of %s, which this patch does not have",
                      hp_java_place(jvm->arena, kept), earlier->name);
    }
    return NULL;
}

static bool is_added(const hp_fix *fix, const char *name) {
    size_t length = strlen(name);
    HP_EACH (edit, &fix->edits)
        if (edit->kind == HP_JAVA_ADD && strncmp(edit->from.class_name, name, length) == 0 &&
            edit->from.class_name[length] == '$')
            return true;
    return false;
}

/* A class that no loader has yet looks like a new one. */
static void note_unknown(const running_classes *self, const hp_fix *fix) {
    for (size_t i = 0; i < self->recompiled.count; i++) {
        const known_class *known = &self->counterparts[i];
        if (!known->name || known->class || strchr(known->name, '$') || is_added(fix, known->name))
            continue;
        hp_notice(self->jvm->program,
                  "a class that the JVM does not have yet, such as %s, runs its old code if it is "
                  "loaded later; a patch from hotpatch-build waits for it",
                  hp_java_dotted(self->jvm->arena, known->name));
        return;
    }
}

hp_error *hp_compare_with_running(hp_jvm *jvm, uint32_t release, hp_java_request *request) {
    running_classes self = {jvm, &request->patch,
                            .has_replaced_jar = holds_deleted_jar(jvm->program->process)};
    hp_fix fix;
    HP_TRY(hp_jar_select(jvm->arena, &request->recompiled, release, &self.recompiled));
    HP_NEW(jvm->arena, self.counterparts, self.recompiled.count + 1);
    HP_TRY(find_loaders(&self));
    HP_EACH (class, &self.recompiled)
        find_running(&self, (*class)->name);
    HP_TRY(self.failure);
    if (!has_any(&self))
        return hp_refuse("the JVM has none of these classes, so there is nothing to compare them "
                         "with; a patch from hotpatch-build --target OLD.jar --new NEW.jar can "
                         "wait for them");
    HP_TRY(check_releases(&self, release));
    HP_TRY(check_namesakes(&self));
    hp_error *error =
        hp_make_fix(jvm->arena, &self.recompiled, &(hp_class_finder){find_running, &self}, &fix);
    HP_TRY(hp_first_error(self.failure, error));
    request->patch.edits = fix.edits;
    HP_EACH (earlier, &jvm->ledger.patches)
        if (earlier->is_wanted && hp_may_share_loader(earlier, self.patch))
            HP_TRY(check_earlier(&self, earlier));
    if (request->recompiled.has_ignored_versions)
        hp_notice(jvm->program, HP_IGNORED_VERSIONS);
    HP_EACH (note, &fix.notes)
        hp_notice(jvm->program, "%s", *note);
    if (!fix.edits.count)
        hp_notice(jvm->program, "its classes have the code that the JVM had already");
    note_unknown(&self, &fix);
    return NULL;
}
