/* Which fixes change the code of which target. The fixes are taken out again, last first, and each
 * unit that has code in a patch is compiled with and without the fix that reaches it. */
#include "client/builder/from_diff/trial.h"

#include "client/builder/series/applying.h"
#include "client/builder/series/file_roles.h"
#include "client/builder/support/files.h"

#include <string.h>

/* A fix to a generator's input or to a makefile may alter any unit. */
static bool acts_indirectly(const trial *self, const fix *one) {
    HP_EACH (file, &one->files) {
        bool is_compiled = false;
        HP_EACH (unit, &self->after.units)
            is_compiled |= hp_is_among(inputs_of(&self->inputs, unit), basename(file->path));
        if (file->is_used && !is_compiled && !is_test_or_document(file->path))
            return true;
    }
    return false;
}

/* The second build's unit, if the patch has anything of it. */
static const compilation *carried_unit(const trial_module *module, size_t index) {
    if (module->update && !module->why_no_code)
        return module->changes.units.items[index].after;
    if (module->why_no_code || index >= module->diff.pairs.count)
        return NULL;
    HP_EACH (atom, &module->diff.pairs.items[index]->after.atoms)
        if ((*atom)->is_carried)
            return module->changes.units.items[index].after;
    return NULL;
}

static hp_error *put_on_stage(const trial *self, const fix *one, bool is_applied) {
    HP_EACH (file, &one->files)
        HP_TRY(stage_replace(self, file->path, is_applied ? &file->after : &file->before));
    return NULL;
}

static hp_error *run_compiler(trial *self, const compilation *unit, job *compiler) {
    const workspace *space = &self->base->space;
    compiler->view = space->has_view ? &space->view : NULL;
    compiler->directory = unit->directory;
    compiler->log = "/dev/null";
    return job_run(compiler);
}

/* The unit's text without anything that tells its lines apart, in a file that is named by its hash.
 * `stem` stays NULL if it cannot be made. */
static hp_error *preprocess(trial *self, const compilation *unit, const char **stem) {
    HP_SCRATCH(scratch);
    const char *draft = scratch_path(&self->run, "step.i");
    hp_buffer text = {0};
    SHA2_CTX hash;
    job compiler;
    HP_TRY(compilation_preprocess(&scratch, unit, draft, &compiler));
    APPEND(&scratch, &compiler.arguments, "-P", "-D__LINE__=1");
    HP_TRY(run_compiler(self, unit, &compiler));
    if (compiler.code)
        return NULL;
    HP_TRY(file_read(&scratch, draft, &text));
    SHA256Init(&hash);
    hash_text(&hash, unit->key);
    SHA256Update(&hash, text.bytes, text.size);
    *stem = hash_finish(&self->arena, &hash);
    return file_write(scratch_path(&self->run, hp_format(&scratch, "%s.i", *stem)), text.bytes,
                      text.size);
}

/* `is_read` stays false if the text does not compile. */
static hp_error *compile(trial *self, hp_arena *arena, const compilation *unit, const char *stem,
                         hp_unit *object, bool *is_read) {
    const char *kept = hp_format(arena, "%s/%s.step.o", self->base->space.cache, stem);
    const char *text = scratch_path(&self->run, "step.i");
    const char *draft = scratch_path(&self->run, "step.o");
    hp_buffer bytes = {0};
    job compiler;
    if (!file_exists(kept)) {
        /* An object names its source, so all are compiled under one name. */
        HP_TRY(file_copy(scratch_path(&self->run, hp_format(arena, "%s.i", stem)), text));
        HP_TRY(compilation_job(arena, unit, &compiler));
        APPEND(arena, &compiler.arguments, "-w", "-g0", "-fno-lto", "-c", "-x",
               strstr(unit->language, "++") ? "c++-cpp-output" : "cpp-output", text, "-o", draft);
        HP_TRY(run_compiler(self, unit, &compiler));
        if (compiler.code)
            return NULL;
        HP_TRY(file_copy(draft, kept));
    }
    HP_TRY(file_read(arena, kept, &bytes));
    *is_read = true;
    return hp_unit_read(arena, bytes.bytes, bytes.size, object);
}

/* A fix without which the unit does not compile counts as altering it. */
static hp_error *alters(trial *self, const fix *one, const compilation *unit, bool *is_altered) {
    HP_SCRATCH(scratch);
    const char *stems[2] = {NULL, NULL};
    hp_unit objects[2] = {{0}, {0}};
    bool is_read[2] = {false, false};
    for (size_t with = 0; with < 2; with++) {
        HP_TRY(put_on_stage(self, one, with));
        HP_TRY(preprocess(self, unit, &stems[with]));
    }
    *is_altered = !stems[0] || !stems[1];
    if (*is_altered || strcmp(stems[0], stems[1]) == 0)
        return NULL;
    for (size_t with = 0; with < 2; with++)
        HP_TRY(compile(self, &scratch, unit, stems[with], &objects[with], &is_read[with]));
    *is_altered = !is_read[0] || !is_read[1] || !hp_units_are_alike(&objects[0], &objects[1]);
    return NULL;
}

static bool is_sole_cause(const trial *self, const fix *one, const compilation *unit) {
    HP_EACH (other, &self->fixes)
        if (*other != one && fix_reaches(self, *other, unit))
            return false;
    return true;
}

static hp_error *attribute_directly(trial *self, fix *one, bool has_indirect_fixes) {
    HP_EACH (module, &self->modules) {
        bool *is_in = &one->is_in_module[module - self->modules.items];
        for (size_t i = 0; i < module->changes.units.count && !*is_in; i++) {
            const compilation *unit = module->changes.units.items[i].after;
            if (!fix_reaches(self, one, unit) || !carried_unit(module, i))
                continue;
            *is_in = !has_indirect_fixes && !module->update && is_sole_cause(self, one, unit);
            if (!*is_in)
                HP_TRY(alters(self, one, unit, is_in));
        }
    }
    return put_on_stage(self, one, false);
}

static hp_error *build_without(trial *self, const fix *left_out, build_records *records) {
    workspace *space = trial_space(self, &self->run);
    directory_remove(workspace_records(space, "without"));
    workspace_discard(space);
    HP_TRY(workspace_copy(space, "without"));
    HP_EACH (one, &self->fixes) {
        fix copy = **one;
        if (*one != left_out)
            HP_TRY(fix_apply(space, &copy));
    }
    HP_TRY(
        workspace_build(space, hp_format(&self->arena, "the source without %s, to see its effect",
                                         left_out->name)));
    return records_read(space, "without", records);
}

/* Only a whole build shows what such a fix does. If that fails, the others depend on the fix. */
static hp_error *attribute_indirectly(trial *self, fix *one) {
    build_records without = {0};
    hp_error *error = build_without(self, one, &without);
    if (error && jobs_interruption())
        return error;
    hp_ignore(error);
    HP_EACH (module, &self->modules) {
        for (size_t i = 0; i < module->changes.units.count; i++) {
            const compilation *unit = carried_unit(module, i);
            one->is_in_module[module - self->modules.items] |=
                unit && !records_unit(&without, unit->key);
        }
    }
    return NULL;
}

static bool is_in_every_patch(const trial *self, const fix *one) {
    HP_EACH (module, &self->modules)
        if (!module->why_no_code && !one->is_in_module[module - self->modules.items])
            return false;
    return true;
}

hp_error *attribute_code(trial *self) {
    fix_set indirect = {0};
    HP_EACH (one, &self->fixes) {
        HP_NEW(&self->arena, (*one)->is_in_module, self->modules.count);
        for (size_t i = 0; self->fixes.count == 1 && i < self->modules.count; i++)
            (*one)->is_in_module[i] = !self->modules.items[i].why_no_code;
        if (acts_indirectly(self, *one))
            HP_PUSH(&self->arena, &indirect, *one);
    }
    if (self->fixes.count == 1)
        return NULL;
    report_progress(&self->run, "Finding which of the diffs change code");
    for (size_t i = self->fixes.count; i-- > 0;)
        HP_TRY(attribute_directly(self, self->fixes.items[i], indirect.count > 0));
    HP_EACH (one, &indirect)
        if (!is_in_every_patch(self, *one))
            HP_TRY(attribute_indirectly(self, *one));
    HP_EACH (one, &self->fixes)
        HP_TRY(undoing_check(self, *one));
    return NULL;
}
