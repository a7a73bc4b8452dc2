/* The marks by which `apply` tells whether one patch contains another. They come from what the
 * diffs do to the source, so the format, the context and the order of the diffs do not matter. */
#include "client/builder/from_diff/trial.h"

#include "client/builder/series/diff_text.h"
#include "client/builder/series/edits.h"
#include "client/builder/series/file_roles.h"
#include "client/builder/support/files.h"
#include "patch/request/relation.h"

#include <inttypes.h>
#include <string.h>

#define ADD_MARK(arena, marks, ...)                                                                \
    HP_PUSH(arena, marks, mark_of(arena, hp_format(arena, __VA_ARGS__)))

/* Two runs merge if they touch. So the new lines of a run get no place of their own if it removes
 * lines, whose marks have one. */
static hp_error *mark_run(hp_arena *arena, const char *path, const edit_run *run,
                          const hp_addresses *origins, hp_strings *marks) {
    uint64_t place = run->removed ? 0 : edits_original_line(origins, run->old_line - 1);
    for (uint64_t i = 0; i < run->removed; i++)
        ADD_MARK(arena, marks, "%s %s %" PRIu64, path, *run->new_text ? "replace" : "delete",
                 edits_original_line(origins, run->old_line + i));
    for (const char *line = run->new_text; *line; line = hp_next_line(line))
        ADD_MARK(arena, marks, "%s add %" PRIu64 " %.*s", path, place, (int)strcspn(line, "\r\n"),
                 line);
    return NULL;
}

static hp_error *mark_lines(trial *self, const fixed_file *file, const hp_addresses *origins,
                            hp_strings *marks) {
    edit_runs runs = {0};
    HP_TRY(edits_find_runs(&self->run, &file->before, &file->after, &runs));
    HP_EACH (run, &runs)
        HP_TRY(mark_run(&self->arena, file->path, run, origins, marks));
    return NULL;
}

fixed_file trial_whole_change(const trial *self, const char *path) {
    fixed_file whole = {0};
    HP_EACH (one, &self->fixes)
        HP_EACH (file, &(*one)->files)
            if (strcmp(file->path, path) == 0)
                whole = (fixed_file){path, whole.path ? whole.before : file->before, file->after,
                                     file->is_used};
    return whole;
}

/* A fix is the same with and without its tests. */
static bool matters(const trial *self, const trial_module *module, const fixed_file *file) {
    HP_EACH (unit, &module->changes.units)
        if (unit->after && hp_is_among(inputs_of(&self->inputs, unit->after), basename(file->path)))
            return true;
    return file->is_used && !is_test_or_document(file->path) && !language_of(file->path);
}

static hp_error *mark_fix(trial *self, const trial_module *module, const fix *one,
                          hp_strings *files, hp_strings *marks) {
    hp_strings lines = {0};
    SHA2_CTX hash;
    HP_EACH (file, &one->files) {
        if (!matters(self, module, file))
            continue;
        fixed_file whole = trial_whole_change(self, file->path);
        bool is_first = whole.before.bytes == file->before.bytes;
        hp_addresses origins = {0};
        if (!is_first)
            HP_TRY(edits_find_origins(&self->run, &whole.before, &file->before, &origins));
        HP_TRY(mark_lines(self, file, is_first ? NULL : &origins, &lines));
        HP_TRY(strings_add_once(&self->arena, files, file->path));
    }
    SHA256Init(&hash);
    HP_EACH (line, &lines)
        hash_text(&hash, *line);
    /* A fix whose lines are unknown must not equal another such fix. */
    for (size_t i = 0; !lines.count && i < one->files.count; i++)
        hash_text(&hash, (const char *)one->files.items[i].after.bytes);
    HP_PUSH(&self->arena, marks, mark_of(&self->arena, hash_finish(&self->arena, &hash)));
    return NULL;
}

static hp_error *mark_functions(hp_arena *arena, const hp_diff *diff, const hp_unit *unit,
                                hp_strings sets[HP_MARK_SETS]) {
    bool *is_carried = NULL;
    HP_NEW(arena, is_carried, unit->sections.count + 1);
    HP_EACH (atom, &unit->atoms)
        is_carried[(*atom)->section - unit->sections.items] |= (*atom)->is_carried;
    HP_EACH (function, &unit->declarations.functions) {
        if (!function->section || function->section >= unit->sections.count ||
            !is_carried[function->section])
            continue;
        const char *mark =
            mark_of(arena, hp_format(arena, "%s %s", function->file, function->name));
        HP_PUSH(arena, &sets[HP_MARKS_OF_COPIED], mark);
        if (hp_is_among(&diff->edited, function->name))
            HP_PUSH(arena, &sets[HP_MARKS_OF_EDITED], mark);
    }
    return NULL;
}

#define MARK_NAME(arena, marks, name) ADD_MARK(arena, marks, "name %s", name)

static const char *macro_defined_by(hp_arena *arena, const char *start) {
    const char *line = hp_format(arena, "%.*s", (int)strcspn(start, "\n"), start);
    return find_match(arena, "^[ \t]*#[ \t]*define[ \t]+([A-Za-z0-9_]+)", &line);
}

/* A macro or a constant leaves no trace in the code that has its value. Its old users are replaced
 * along with it, so it is enough to note the names on new lines. */
static hp_error *mark_names(trial *self, const fixed_file *file, hp_strings sets[HP_MARK_SETS]) {
    hp_arena *arena = &self->arena;
    const char *line = (const char *)file->before.bytes;
    const char *start = line; /* of the lines that backslashes join */
    uint64_t number = 1;
    edit_runs runs = {0};
    HP_TRY(edits_find_runs(&self->run, &file->before, &file->after, &runs));
    HP_EACH (run, &runs) {
        for (const char *at = run->new_text; *(at += strcspn(at, WORD_LETTERS));) {
            int length = (int)strspn(at, WORD_LETTERS);
            MARK_NAME(arena, &sets[HP_MARKS_OF_COPIED], hp_format(arena, "%.*s", length, at));
            at += length;
        }
        for (; *line && number < run->old_line + run->removed; number++) {
            size_t length = strcspn(line, "\r\n");
            const char *macro = number >= run->old_line ? macro_defined_by(arena, start) : NULL;
            bool goes_on = length && line[length - 1] == '\\';
            if (macro)
                MARK_NAME(arena, &sets[HP_MARKS_OF_EDITED], macro);
            line = hp_next_line(line);
            start = goes_on ? start : line;
        }
    }
    return NULL;
}

static hp_error *mark_constants(hp_arena *arena, const hp_diff *diff, hp_strings *marks) {
    HP_EACH (atom, &diff->carried)
        if ((*atom)->kind == HP_ATOM_DATA && (*atom)->parted_from && !(*atom)->static_local)
            MARK_NAME(arena, marks, hp_source_name(arena, *atom).name);
    return NULL;
}

hp_error *marks_add(trial *self, trial_module *module) {
    hp_strings sets[HP_MARK_SETS] = {{0}};
    hp_strings files = {0};
    HP_EACH (one, &self->fixes)
        if ((*one)->is_in_module[module - self->modules.items])
            HP_TRY(mark_fix(self, module, *one, &files, &sets[HP_MARKS_OF_FIXES]));
    HP_EACH (path, &files) {
        fixed_file whole = trial_whole_change(self, *path);
        HP_TRY(mark_lines(self, &whole, NULL, &sets[HP_MARKS_OF_CHANGES]));
        HP_TRY(mark_names(self, &whole, sets));
    }
    HP_TRY(mark_constants(&self->arena, &module->diff, &sets[HP_MARKS_OF_EDITED]));
    if (module->update)
        HP_TRY(hp_mark_replaced_functions(module->update, sets));
    else
        HP_EACH (pair, &module->diff.pairs)
            HP_TRY(mark_functions(&self->arena, &module->diff, &(*pair)->after, sets));
    module->run.metadata.marks = hp_join_marks(&self->arena, sets);
    return NULL;
}
