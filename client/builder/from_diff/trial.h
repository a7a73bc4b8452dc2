/* One try at a set of fixes: a build with all of them, and its comparison with each target. */
#pragma once

#include "client/builder/from_binaries/update.h"
#include "client/builder/from_diff/changes.h"
#include "client/builder/output/emit.h"
#include "client/builder/series/fixes.h"

/* The build without any fix. All trials share it. */
typedef struct {
    builder *run;
    workspace space;
    hp_decoder *decoder;
    build_records *records; /* for each target; NULL until the first trial needs them */
} baseline;

typedef struct {
    builder run; /* the target's own, with the trial's arena */
    changes changes;
    hp_diff diff;
    hp_update *update;       /* if the linked files were compared, or NULL */
    hp_emitter patch;        /* all of it except what it says about itself */
    const char *why_no_code; /* NULL if there is a patch for it */
} trial_module;

typedef struct {
    hp_arena arena;
    builder run; /* with that arena */
    baseline *base;
    fix_set fixes;      /* those that have been applied */
    hp_strings touched; /* their files; sorted */
    build_records after;
    unit_inputs inputs;
    hp_edits edits;
    hp_strings built; /* all files on the stage, after the build */
    HP_VECTOR(trial_module) modules;
    /* Why these fixes give no patch together, or NULL. Where one fix is known to be the cause, that
     * one has been refused too. */
    hp_error *failure;
} trial;

/* Ends any earlier trial in `self`, and tries the accepted fixes with the undecided ones before
 * `end`. It leaves the build on the stage. */
hp_error *trial_run(trial *self, baseline *base, fix_list *fixes, const fix *end);
void trial_end(trial *self);
/* The workspace, set to act for this builder. */
workspace *trial_space(const trial *self, builder *run);
bool fix_reaches(const trial *self, const fix *one, const compilation *unit);

/* The steps, each in its own file. */

typedef struct {
    int events;          /* -1 if files cannot be watched */
    hp_strings by_watch; /* the file of each watch descriptor */
} file_watch;

/* Call this before the build, and the next one straight after it. */
hp_error *coverage_watch(trial *self, file_watch *watch);
hp_error *coverage_note_used(trial *self, const file_watch *watch);
/* Warns of changed files that are no part of any target. It refuses a fix that depends on one. */
hp_error *coverage_check(trial *self);

/* Makes the sources on the stage keep their old line numbers. */
hp_error *stage_keep_line_numbers(trial *self);
/* Gives the file, and each copy that the build has made of it, this text. */
hp_error *stage_replace(const trial *self, const char *file, const hp_buffer *text);

/* Fills the module's diff from its two linked files, in place of their objects. */
hp_error *compare_linked_files(trial *self, trial_module *module);

/* Lists the new names that the module must export to the other targets. */
hp_error *exports_list(const trial *self, trial_module *module);
/* Refuses a patch that needs a new name from a module that has no patch to export it. */
hp_error *exports_check(const trial *self, const trial_module *module);

/* Sets `is_in_module` in each fix. The sources on the stage are of no use afterwards. */
hp_error *attribute_code(trial *self);
/* Takes the fix out of every module if other fixes leave nothing of it. */
hp_error *undoing_check(trial *self, fix *one);
/* The file as all fixes together change it. */
fixed_file trial_whole_change(const trial *self, const char *path);
/* Fills in what the module's patch says about its contents. */
hp_error *marks_add(trial *self, trial_module *module);
