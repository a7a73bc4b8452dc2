#include "client/builder/from_diff/trial.h"

#include "client/builder/series/applying.h"
#include "client/builder/support/files.h"

#include <string.h>

workspace *trial_space(const trial *self, builder *run) {
    self->base->space.run = run;
    return &self->base->space;
}

void trial_end(trial *self) {
    if (self->base) {
        workspace_discard(trial_space(self, self->base->run));
        directory_remove(workspace_records(&self->base->space, "after"));
    }
    hp_ignore(self->failure);
    hp_arena_clear(&self->arena);
    *self = (trial){0};
}

/* A refusal ends the trial. Any other error ends the run. */
static hp_error *note_failure(trial *self, hp_error *error) {
    if (!error || error->code != HOTPATCH_REFUSED)
        return error;
    self->failure = hp_first_error(self->failure, error);
    return NULL;
}

static hp_error *apply_fixes(trial *self, fix_list *fixes, const fix *end) {
    workspace *space = trial_space(self, &self->run);
    HP_TRY(workspace_copy(space, "after"));
    HP_EACH (one, fixes) {
        if (one->state != FIX_ACCEPTED && (one->state != FIX_UNDECIDED || one >= end))
            continue;
        hp_error *error = fix_apply(space, one);
        if (error && error->code != HOTPATCH_REFUSED)
            return error;
        if (error)
            fix_refuse(self->base->run->arena, one, error);
        else if (one->state != FIX_NEEDLESS)
            HP_PUSH(&self->arena, &self->fixes, one);
    }
    HP_EACH (one, &self->fixes) {
        HP_EACH (file, &(*one)->files)
            HP_TRY(strings_add_once(&self->arena, &self->touched, file->path));
        if ((*one)->may_be_present)
            HP_PUSH(&self->arena, &self->run.summary.warnings,
                    hp_format(&self->arena,
                              "%s also applies in reverse: the source may have it already, and "
                              "then it has gone into other code that looks alike",
                              (*one)->name));
        if ((*one)->has_fuzz)
            HP_PUSH(
                &self->arena, &self->run.summary.warnings,
                hp_format(&self->arena,
                          "%s applies only with fuzz: some of its context is not in this source",
                          (*one)->name));
    }
    HP_SORT(&self->touched, hp_compare_texts);
    return NULL;
}

static hp_error *build_baseline(const trial *self) {
    baseline *base = self->base;
    builder *run = base->run;
    workspace *space = trial_space(self, run);
    build_records records;
    HP_EACH (file, &self->touched)
        space->adds_debug_information |= is_assembly(language_of(*file));
    HP_TRY(workspace_copy(space, "before"));
    HP_TRY(workspace_build(space, "the source as it is"));
    HP_TRY(records_read(space, "before", &records));
    workspace_discard(space);
    HP_NEW(run->arena, base->records, run->modules.count);
    HP_EACH (module, &run->modules) {
        build_records *own = &base->records[module - run->modules.items];
        *own = records;
        HP_TRY(records_find_target(trial_space(self, module), base->decoder, own));
        report_progress(run, "%s has the code of %s", own->path, module->target_path);
        if (own->rebuild.warning)
            HP_PUSH(run->arena, &run->summary.warnings, own->rebuild.warning);
    }
    return workspace_stage(trial_space(self, run), "after");
}

/* In a tree of its own, since a build may not know what depends on what. The cache is quick. */
static hp_error *build_with_fixes(trial *self) {
    workspace *space = trial_space(self, &self->run);
    const char *what = self->fixes.count == 1 ? "the source with the diff"
                                              : hp_format(&self->arena, "the source with %zu diffs",
                                                          self->fixes.count);
    file_watch watch;
    HP_TRY(coverage_watch(self, &watch));
    hp_error *error = workspace_build(space, what);
    if (error && jobs_interruption())
        return error;
    self->failure = error;
    if (error)
        return NULL;
    HP_TRY(coverage_note_used(self, &watch));
    HP_TRY(records_read(space, "after", &self->after));
    HP_TRY(directory_list(&self->arena, space->stage, &self->built));
    return inputs_read(&self->arena, &self->after, &self->touched, &self->inputs);
}

static hp_error *open_modules(trial *self) {
    baseline *base = self->base;
    HP_NEW(&self->arena, self->modules.items, base->run->modules.count);
    HP_EACH (target, &base->run->modules) {
        const build_records *before = &base->records[self->modules.count];
        trial_module *module = &self->modules.items[self->modules.count++];
        module->run = *target;
        module->run.arena = &self->arena;
        module->changes = (changes){trial_space(self, &module->run), *before, self->after,
                                    .touched = self->touched, .inputs = &self->inputs};
        HP_TRY(records_follow_target(&base->space, before, &module->changes.after));
    }
    return NULL;
}

static hp_diff new_diff(trial *self, changes *all, hp_summary *summary) {
    return (hp_diff){&self->arena,        self->base->decoder,  &all->before.rebuild,
                     &all->after.rebuild, .edits = self->edits, .interface = all->interface,
                     .summary = summary};
}

static bool means_no_code(const hp_diff *diff, const hp_error *error) {
    return error && has_prefix(error->message, NO_CODE) && !diff->hooks.count;
}

static hp_error *compare(trial *self, trial_module *module) {
    changes *all = &module->changes;
    trial_space(self, &module->run);
    if (!all->units.count) {
        module->why_no_code =
            hp_format(&self->arena, NO_CODE ": every file of %s compiles to what is running",
                      all->before.path);
        return NULL;
    }
    report_progress(&self->run, "Comparing the functions of %zu file%s", all->units.count,
                    all->units.count == 1 ? "" : "s");
    module->diff = new_diff(self, all, &module->run.summary);
    HP_TRY(exports_list(self, module));
    hp_error *error = all->needs_linked_files ? compare_linked_files(self, module)
                                              : changes_compare(all, &module->diff);
    if (!means_no_code(&module->diff, error))
        return error ? error
                     : hp_emit_code(&module->diff, module->run.metadata.module, &module->patch);
    module->why_no_code = hp_format(&self->arena, "%s", error->message);
    hp_ignore(error);
    return NULL;
}

bool fix_reaches(const trial *self, const fix *one, const compilation *unit) {
    HP_EACH (file, &one->files)
        if (unit && hp_is_among(inputs_of(&self->inputs, unit), basename(file->path)))
            return true;
    return false;
}

static bool is_reached_by_other(const trial *self, const fix *one, const compilation *unit) {
    HP_EACH (other, &self->fixes)
        if (*other != one && (*other)->state == FIX_UNDECIDED && fix_reaches(self, *other, unit))
            return true;
    return false;
}

/* A fix that has its units to itself can be judged by them, with no further build. So a series of
 * unrelated fixes costs two builds with them, however many are refused. */
static hp_error *judge_alone(trial *self, const trial_module *module, fix *one) {
    builder quiet = module->run;
    changes own = module->changes;
    quiet.summary = (hp_summary){0};
    own.units = (changed_units){0};
    HP_EACH (unit, &module->changes.units) {
        if (!fix_reaches(self, one, unit->after))
            continue;
        if (is_reached_by_other(self, one, unit->after))
            return NULL;
        HP_PUSH(&self->arena, &own.units, *unit);
    }
    if (!own.units.count || own.needs_linked_files)
        return NULL;
    hp_diff diff = new_diff(self, &own, &quiet.summary);
    trial_space(self, &quiet);
    hp_error *error = changes_compare(&own, &diff);
    trial_space(self, &self->run);
    if (error && error->code != HOTPATCH_REFUSED)
        return error;
    if (error && diff.refusal_count)
        fix_refuse(self->base->run->arena, one, error);
    else
        hp_ignore(error);
    return NULL;
}

static hp_error *compare_modules(trial *self) {
    HP_TRY(stage_keep_line_numbers(self));
    HP_EACH (module, &self->modules) {
        hp_error *error = compare(self, module);
        if (!error)
            continue;
        HP_TRY(note_failure(self, self->modules.count > 1
                                      ? hp_explain(error, "in %s", module->run.metadata.module)
                                      : error));
        HP_EACH (one, &self->fixes)
            if (self->fixes.count > 1 && (*one)->state == FIX_UNDECIDED)
                HP_TRY(judge_alone(self, module, *one));
    }
    HP_EACH (module, &self->modules)
        if (!self->failure && !module->why_no_code)
            HP_TRY(exports_check(self, module));
    return NULL;
}

static hp_error *judge(trial *self) {
    HP_TRY(open_modules(self));
    HP_TRY(coverage_check(self));
    HP_EACH (module, &self->modules) {
        trial_space(self, &module->run);
        HP_TRY(changes_find(&module->changes));
    }
    return compare_modules(self);
}

hp_error *trial_run(trial *self, baseline *base, fix_list *fixes, const fix *end) {
    trial_end(self);
    *self = (trial){.run = *base->run, .base = base};
    self->run.arena = &self->arena;
    self->run.summary = (hp_summary){0};
    /* First, so that a diff that does not apply costs no build. */
    HP_TRY(apply_fixes(self, fixes, end));
    if (!self->fixes.count)
        return NULL;
    if (!base->records)
        HP_TRY(build_baseline(self));
    HP_TRY(build_with_fixes(self));
    if (!self->failure)
        HP_TRY(note_failure(self, judge(self)));
    return hp_arena_check(&self->arena);
}
