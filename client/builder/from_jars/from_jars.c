/* A Java patch from two jars. It holds only the classes that differ, each pinned to the old one. */
#include "client/builder/builder.h"
#include "client/builder/output/origin.h"
#include "client/builder/support/files.h"
#include "java/fix/fix.h"
#include "java/patch/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEAD_SIZE = 64 << 10, /* a launch script before a jar is shorter */
    MAX_LISTED = 20,
    VERSION_OFFSET = 44 /* from a release of Java to the version of its class files */
};

/* The two jars as a JVM of one release sees them. */
typedef struct {
    hp_arena *arena;
    hp_jar_view old, new;
    hp_class *parsed; /* for each old class, once it has been asked for */
} comparison;

bool is_java_build(const char *path) {
    static char head[HEAD_SIZE];
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(head, 1, sizeof head, file) : 0;
    if (file)
        fclose(file);
    return hp_is_jar(head, size) || hp_is_class_file(head, size);
}

static hp_error *read_jar(builder *run, const char *role, const char *path, hp_jar *jar) {
    hp_arena *arena = run->arena;
    hp_buffer contents;
    HP_TRY(file_read_up_to(arena, path, HP_MAX_UNPACKED_JAR, &contents));
    if (!is_java_build(path))
        return hp_refuse("%s is not a jar or a class file, as the other build is", path);
    HP_TRY(origin_add_file(arena, role, &contents, &run->metadata.origin));
    hp_error *error = hp_jar_read(arena, hp_bytes_of(&contents), jar);
    return error ? hp_explain(error, "%s", path) : NULL;
}

static bool has_file(const hp_jar_view *view, const hp_jar_class *class) {
    for (size_t i = hp_jar_find(view, class->name);
         i < view->count && strcmp(view->items[i]->name, class->name) == 0; i++)
        if (hp_bytes_equal(view->items[i]->contents, class->contents))
            return true;
    return false;
}

/* Of several classes of one name, one that has changed is taken, so that the change is not missed.
 */
static const hp_class *find_old(void *context, const char *name) {
    const comparison *self = context;
    size_t index = hp_jar_find(&self->old, name);
    if (index == self->old.count)
        return NULL;
    while (index + 1 < self->old.count && strcmp(self->old.items[index + 1]->name, name) == 0 &&
           has_file(&self->new, self->old.items[index]))
        index++;
    hp_class *class = &self->parsed[index];
    return class->name ||
                   hp_succeeded(hp_class_read(self->arena, self->old.items[index]->contents, class))
               ? class
               : NULL;
}

/* The order of the class path decides which of two copies runs, so neither may be a changed one. */
static hp_error *check_namesakes(const comparison *self) {
    for (size_t i = 1; i < self->new.count; i++) {
        const hp_jar_class *one = self->new.items[i - 1];
        const hp_jar_class *other = self->new.items[i];
        if (strcmp(one->name, other->name) == 0 &&
            hp_jar_find(&self->old, one->name) < self->old.count &&
            !(has_file(&self->old, one) && has_file(&self->old, other)))
            return hp_refuse("the new jar has %s twice, as %s and %s; keep the one that is to run",
                             hp_java_dotted(self->arena, one->name), one->path, other->path);
    }
    return NULL;
}

static hp_error *warn(builder *run, const char *text) {
    return strings_add_once(run->arena, &run->summary.warnings, text);
}

static hp_error *warn_of_list(builder *run, const char *heading, const hp_strings *names) {
    const char *text = heading;
    for (size_t i = 0; i < names->count && i <= MAX_LISTED; i++)
        text = hp_format(run->arena, "%s\n%s", text, i < MAX_LISTED ? names->items[i] : "...");
    return names->count ? warn(run, text) : NULL;
}

static hp_error *warn_of_removed(builder *run, const comparison *self) {
    hp_strings removed = {0};
    size_t shared = 0;
    HP_EACH (class, &self->old) {
        bool is_kept = hp_jar_find(&self->new, (*class)->name) < self->new.count;
        shared += is_kept;
        if (!is_kept && !strchr((*class)->name, '$'))
            HP_PUSH(run->arena, &removed, hp_java_dotted(run->arena, (*class)->name));
    }
    if (!shared)
        return hp_refuse("%s and %s have no class in common", run->target_path, run->new_path);
    return warn_of_list(run,
                        "these classes are not in the new jar, but stay in the JVM:", &removed);
}

static int compare_resources(const void *left, const void *right) {
    const hp_jar_resource *a = left;
    const hp_jar_resource *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : hp_compare(a->checksum, b->checksum);
}

/* Manifests, signatures and Maven's notes differ between any two builds. */
static hp_error *warn_of_resources(builder *run, hp_jar *old, const hp_jar *new) {
    hp_strings changed = {0};
    HP_SORT(&old->resources, compare_resources);
    HP_EACH (file, &new->resources)
        if ((strncmp(file->path, "META-INF/", 9) != 0 || strstr(file->path, "/services/")) &&
            !(old->resources.count && bsearch(file, old->resources.items, old->resources.count,
                                              sizeof *file, compare_resources)))
            HP_PUSH(run->arena, &changed, file->path);
    return warn_of_list(run, "these files differ too, and a patch carries only code:", &changed);
}

static hp_error *summarise(builder *run, const hp_fix *fix, uint32_t release) {
    const char *why = hp_format(run->arena, "on Java %u and later", release);
    HP_EACH (name, &fix->changed)
        HP_PUSH(run->arena, &run->summary.items,
                (hp_summary_item){"replaces", *name, release ? why : "changed"});
    HP_EACH (name, &fix->added)
        HP_PUSH(run->arena, &run->summary.items,
                (hp_summary_item){"adds", *name, release ? why : "new"});
    HP_EACH (note, &fix->notes)
        HP_TRY(warn(run, *note));
    return NULL;
}

static hp_error *compare(builder *run, const hp_jar *old, const hp_jar *new, uint32_t release,
                         hp_fix *fix) {
    comparison self = {.arena = run->arena};
    HP_TRY(hp_jar_select(run->arena, old, release, &self.old));
    HP_TRY(hp_jar_select(run->arena, new, release, &self.new));
    HP_NEW(run->arena, self.parsed, self.old.count + 1);
    HP_TRY(check_namesakes(&self));
    if (!release)
        HP_TRY(warn_of_removed(run, &self));
    hp_error *error = hp_make_fix(run->arena, &self.new, &(hp_class_finder){find_old, &self}, fix);
    return error && release ? hp_explain(error, "on Java %u and later", release) : error;
}

/* The least release above this one that either jar has classes for, or 0. */
static uint32_t next_release(const hp_jar *const jars[2], uint32_t release) {
    uint32_t next = 0;
    for (size_t i = 0; i < 2; i++)
        HP_EACH (class, &jars[i]->classes)
            if (class->release > release && (!next || class->release < next))
                next = class->release;
    return next;
}

static hp_error *add_edits(builder *run, const hp_jar *old, const hp_jar *new,
                           hp_java_patch *patch) {
    hp_java_patch previous = {0};
    uint32_t release = 0;
    do {
        hp_fix fix;
        HP_TRY(compare(run, old, new, release, &fix));
        if (hp_same_java_edits(&previous, &(hp_java_patch){.edits = fix.edits}))
            continue;
        previous.edits = fix.edits;
        HP_TRY(summarise(run, &fix, release));
        /* An edit of no class says that this release takes none. */
        if (!fix.edits.count)
            HP_PUSH(run->arena, &patch->edits,
                    (hp_java_edit){HP_JAVA_NO_OVERRIDE, .release = release});
        HP_EACH (edit, &fix.edits) {
            HP_PUSH(run->arena, &patch->edits, *edit);
            patch->edits.items[patch->edits.count - 1].release = release;
        }
    } while ((release = next_release((const hp_jar *[]){old, new}, release)));
    return NULL;
}

/* A class file does not name its compiler, but only the release that it was compiled for. */
static hp_error *add_origin(builder *run, hp_java_patch *patch) {
    hp_provenance *origin = &run->metadata.origin;
    hp_buffer written = {.arena = run->arena};
    HP_EACH (edit, &patch->edits) {
        HP_SCRATCH(scratch);
        hp_class class;
        if (edit->class_file.size &&
            hp_succeeded(hp_class_read(&scratch, edit->class_file, &class)))
            HP_PUSH(run->arena, &origin->compilers,
                    hp_format(run->arena, "unknown, for Java %d", class.version - VERSION_OFFSET));
    }
    hp_provenance_tidy(origin);
    hp_provenance_write(origin, &written);
    patch->provenance = hp_bytes_of(&written);
    return NULL;
}

hp_error *build_from_jars(builder *run) {
    hp_java_patch patch = {run->metadata.name, run->metadata.description,
                           .cves = run->metadata.cves};
    hp_jar old;
    hp_jar new;
    hp_bytes file;
    if (run->is_partial || run->debug_files.count || run->keep_data.count)
        return hp_fail(BAD_USAGE, "jars take none of --partial, --debug-file and --keep-data");
    HP_TRY(read_jar(run, "the old jar", run->target_path, &old));
    HP_TRY(read_jar(run, "the new jar", run->new_path, &new));
    HP_TRY(warn_of_resources(run, &old, &new));
    if (new.has_ignored_versions)
        HP_TRY(warn(run, HP_IGNORED_VERSIONS));
    HP_TRY(add_edits(run, &old, &new, &patch));
    if (!patch.edits.count)
        return hp_refuse("%s and %s have the same code, so there is nothing to patch%s",
                         run->target_path, run->new_path,
                         new.has_ignored_versions ? "; " HP_IGNORED_VERSIONS : "");
    HP_TRY(add_origin(run, &patch));
    HP_TRY(hp_java_file_encode(run->arena, &patch, &file));
    if (file.size > HOTPATCH_MAX_PATCH_SIZE)
        return hp_refuse("the patch would have more than %u MiB", HOTPATCH_MAX_PATCH_SIZE >> 20);
    run->metadata.module = basename(run->target_path);
    HP_PUSH(run->arena, &run->modules, *run);
    return file_write(run->output, file.bytes, file.size);
}
