/* A patch from a diff: two builds in copies of the tree, and what differs between them. */
#include "client/builder/from_diff/changes.h"
#include "client/builder/from_diff/diffs.h"
#include "client/builder/output/emit.h"

static hp_error *build_both(changes *all, hp_decoder *decoder) {
    workspace *space = all->space;
    builder *run = space->run;
    /* First, so that a diff that does not apply costs no build. */
    HP_TRY(workspace_copy(space, "after"));
    HP_TRY(diffs_apply(space, &all->touched));

    HP_TRY(workspace_copy(space, "before"));
    HP_TRY(workspace_build(space, "the source as it is"));
    HP_TRY(records_read(space, "before", &all->before));
    workspace_discard(space);
    HP_TRY(records_find_target(space, decoder, &all->before));
    report_progress(run, "%s has the code of %s", all->before.path, run->target_path);
    if (all->before.rebuild.warning)
        HP_PUSH(run->arena, &run->summary.warnings, all->before.rebuild.warning);

    /* In a tree of its own, since a build may not know what depends on what. The cache is quick. */
    HP_TRY(workspace_stage(space, "after"));
    HP_TRY(workspace_build(space, "the source with the diff"));
    HP_TRY(records_read(space, "after", &all->after));
    return records_follow_target(space, &all->before, &all->after);
}

hp_error *build_from_diff(builder *run) {
    workspace space;
    changes all = {.space = &space};
    hp_diff diff = {run->arena, .before = &all.before.rebuild, .after = &all.after.rebuild,
                    .summary = &run->summary};
    HP_TRY(diffs_read(run));
    jobs_catch_signals();
    HP_TRY(hp_decoder_new(run->arena, &diff.decoder));
    HP_TRY(workspace_open(run, &space));
    HP_TRY(build_both(&all, diff.decoder));
    HP_TRY(changes_find(&all));
    diff.interface = all.interface;
    report_progress(run, "Comparing the functions of %zu file%s", all.units.count,
                    all.units.count == 1 ? "" : "s");
    HP_TRY(diffs_keep_line_numbers(&space, &all.touched, &diff.edits));
    HP_TRY(changes_compare(&all, &diff));
    return hp_emit_patch(&diff, &run->metadata, &run->patch);
}
