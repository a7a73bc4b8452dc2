/* The parts of a fix that no patch holds: files that the build did not use, and code that is in
 * none of the targets. */
#include "client/builder/from_diff/trial.h"

#include "client/builder/series/diff_text.h"
#include "client/builder/series/edits.h"
#include "client/builder/series/file_roles.h"
#include "client/builder/support/files.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define WARN(self, ...)                                                                            \
    HP_TRY(strings_add_once(&(self)->arena, &(self)->run.summary.warnings,                         \
                            hp_format(&(self)->arena, __VA_ARGS__)))

static bool is_source(const char *path) {
    return language_of(path) || is_header(path);
}

static const char *staged_path(trial *self, const char *file) {
    return hp_format(&self->arena, "%s/%s", self->base->space.stage, file);
}

static hp_error *give_up_watching(trial *self, file_watch *watch) {
    watch->events = -1;
    WARN(self, "it was not checked whether the build uses each changed file, for inotify says: %s",
         strerror(errno));
    return NULL;
}

/* The kernel reports an open by any program, however that is linked and whatever path it takes. */
hp_error *coverage_watch(trial *self, file_watch *watch) {
    *watch = (file_watch){.events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (watch->events < 0)
        return give_up_watching(self, watch);
    HP_TRY(hp_defer_close(&self->arena, watch->events));
    HP_EACH (file, &self->touched) {
        int number =
            inotify_add_watch(watch->events, staged_path(self, *file), IN_OPEN | IN_ONESHOT);
        if (number < 0 && errno != ENOENT)
            return give_up_watching(self, watch);
        while (number >= 0 && watch->by_watch.count <= (size_t)number)
            HP_PUSH(&self->arena, &watch->by_watch, *file);
    }
    return NULL;
}

hp_error *coverage_note_used(trial *self, const file_watch *watch) {
    hp_strings opened = {0};
    /* An event for a file has no name after it. */
    for (struct inotify_event event;
         watch->events >= 0 && read(watch->events, &event, sizeof event) == sizeof event;)
        if (event.mask & IN_OPEN && (size_t)event.wd < watch->by_watch.count)
            HP_PUSH(&self->arena, &opened, watch->by_watch.items[event.wd]);
    HP_SORT(&opened, hp_compare_texts);
    HP_EACH (one, &self->fixes)
        HP_EACH (file, &(*one)->files)
            file->is_used = watch->events < 0 || hp_is_among(&opened, file->path) ||
                            !file_exists(staged_path(self, file->path));
    return NULL;
}

static bool has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strstr(at, word)); at++) {
        bool follows_option = at - text >= 2 && has_prefix(at - 2, "-D");
        if ((at == text || follows_option || !strchr(WORD_LETTERS, at[-1])) &&
            strspn(at, WORD_LETTERS) == strlen(word))
            return true;
    }
    return false;
}

static bool is_new_in(const fixed_file *file, const char *word) {
    return has_word((const char *)file->after.bytes, word) &&
           !has_word((const char *)file->before.bytes, word);
}

static bool is_only_set_by(const fix *one, const fixed_file *unused, const char *macro) {
    HP_EACH (file, &one->files)
        if (file->is_used && !is_source(file->path) && is_new_in(file, macro))
            return false;
    return is_new_in(unused, macro);
}

/* A macro that the fix's code tests with #if, and that only the unused file would define. */
static const char *find_missing_macro(hp_arena *arena, const fix *one, const fixed_file *unused) {
    HP_EACH (file, &one->files) {
        const char *text = file->is_used && is_source(file->path) ? (char *)file->after.bytes : "";
        for (const char *test = NULL;
             (test = find_match(arena, "^[ \t]*#[ \t]*e?l?ifn?d?e?f?([ \t(].*)", &text));)
            for (const char *word = NULL;
                 (word = find_match(arena, "([A-Z][A-Z0-9_]{2,})", &test));)
                if (isupper((unsigned char)*word) && is_only_set_by(one, unused, word))
                    return word;
    }
    return NULL;
}

/* Makefiles, CMake, Meson and configure scripts all begin a comment with a # sign. */
static bool has_only_comments(const char *text) {
    for (; *(text += strspn(text, " \t\r\n")); text = hp_next_line(text))
        if (*text != '#' || isalpha((unsigned char)text[1]))
            return false;
    return true;
}

/* A fix adds its test to each of the package's build systems, and a build uses one at most. */
static hp_error *concerns_only_tests(trial *self, const fixed_file *file, bool *only) {
    edit_runs runs = {0};
    HP_TRY(edits_find_runs(&self->run, &file->before, &file->after, &runs));
    *only = true;
    HP_EACH (run, &runs)
        *only = *only && (mentions_tests(run->new_text) || mentions_tests(run->old_text) ||
                          (has_only_comments(run->old_text) && has_only_comments(run->new_text)));
    return NULL;
}

static hp_error *judge_unused(trial *self, fix *one, const fixed_file *file) {
    const char *macro = find_missing_macro(&self->arena, one, file);
    bool is_for_tests = false;
    if (macro) {
        fix_refuse(self->base->run->arena, one,
                   hp_refuse("the diff changes %s, which the build did not use, and its code "
                             "depends on %s from there; put the step that reads that file, such as "
                             "./configure, into the build command",
                             file->path, macro));
        return NULL;
    }
    HP_TRY(concerns_only_tests(self, file, &is_for_tests));
    if (is_for_tests)
        return NULL;
    const char *why = hp_format(
        &self->arena,
        "the diff changes %s, which the build did not use, so the patch may lack a part of the "
        "fix, and the rest may crash without it; if a step such as ./configure reads that file, "
        "put it into the build command",
        file->path);
    /* --partial is asked for what is safe, and the fix would stay open anyway. */
    if (self->base->run->is_partial) {
        fix_refuse(self->base->run->arena, one, hp_refuse("%s", why));
        return NULL;
    }
    one->unused = file->path;
    WARN(self, "%s", why);
    return NULL;
}

/* The target may take from the system what the source has a copy of. */
static hp_error *check_unused_files(trial *self, const hp_strings *compiled, fix *one) {
    HP_EACH (file, &one->files) {
        bool is_compiled = file->is_used && hp_is_among(compiled, basename(file->path));
        if (is_compiled || !file->after.size || is_test_or_document(file->path))
            continue;
        if (is_source(file->path))
            WARN(self, "the diff changes %s, which the build does not compile", file->path);
        else if (!file->is_used && one->state != FIX_REFUSED)
            HP_TRY(judge_unused(self, one, file));
    }
    return NULL;
}

static bool is_in_a_target(const trial *self, const compilation *unit) {
    HP_EACH (module, &self->modules)
        if (records_link_unit(&module->changes.after, unit))
            return true;
    /* Only the linker knows what becomes of such a unit. */
    return compilation_is_optimised_at_link(unit) || is_assembly(unit->language);
}

static const char *name_targets(trial *self) {
    const char *names = "";
    HP_EACH (module, &self->modules)
        names = hp_format(&self->arena, "%s%s%s", names, *names ? " or " : "",
                          module->changes.before.path);
    return names;
}

/* The fixes that change this file are not wholly in the patch, so their CVEs stay open. */
static hp_error *note_left_out(trial *self, const char *name) {
    HP_EACH (one, &self->fixes)
        HP_EACH (file, &(*one)->files)
            if (strcmp(basename(file->path), basename(name)) == 0)
                (*one)->unused = file->path;
    WARN(self, "the diff changes %s, which is no part of %s", name, name_targets(self));
    return NULL;
}

/* The rest of a fix may lie in a library or another program of the same source. */
static hp_error *warn_of_other_modules(trial *self) {
    const changes *first = &self->modules.items[0].changes;
    hp_strings linked = {0};
    hp_strings altered = {0};
    HP_EACH (unit, &self->after.units)
        if (is_in_a_target(self, unit))
            APPEND(&self->arena, &linked, basename(unit->source));
    HP_SORT(&linked, hp_compare_texts);
    HP_EACH (unit, &self->after.units) {
        const hp_strings *inputs = inputs_of(&self->inputs, unit);
        const char *name = unit_name(first->space, unit);
        bool is_altered = false;
        /* libtool compiles each file twice, and links one of the objects. */
        if (!inputs->count || hp_is_among(&linked, basename(name)) || is_test_or_document(name))
            continue;
        if (hp_is_among(inputs, basename(name)))
            HP_TRY(note_left_out(self, name));
        else
            HP_TRY(changes_alter_unit(first, unit, &is_altered));
        if (is_altered)
            HP_TRY(strings_add_once(&self->arena, &altered, name));
    }
    HP_SORT(&altered, hp_compare_texts);
    if (altered.count)
        WARN(self, "outside %s, the diff alters %s%s through an #include", name_targets(self),
             altered.items[0],
             altered.count > 1 ? hp_format(&self->arena, " and %zu more", altered.count - 1) : "");
    return NULL;
}

hp_error *coverage_check(trial *self) {
    hp_strings compiled = {0};
    HP_EACH (unit, &self->after.units) {
        const hp_strings *inputs = inputs_of(&self->inputs, unit);
        HP_TRY(strings_append(&self->arena, &compiled, inputs->items, inputs->count));
    }
    HP_SORT(&compiled, hp_compare_texts);
    HP_EACH (one, &self->fixes)
        HP_TRY(check_unused_files(self, &compiled, *one));
    HP_EACH (one, &self->fixes)
        if ((*one)->state == FIX_REFUSED)
            return hp_refuse("%s", (*one)->why);
    return warn_of_other_modules(self);
}
