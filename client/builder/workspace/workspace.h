/* Copies of the user's tree, and the user's build within them. */
#pragma once

#include "client/builder/builder.h"
#include "client/builder/support/job.h"

typedef struct {
    builder *run;
    const char *source; /* the user's tree: absolute, without links */
    const char *cache;
    /* The stage: each copy is moved to this path to be built, so that all builds see one path. */
    const char *stage;
    /* Where the kernel allows, jobs see the stage at the user's own path. Then __FILE__ is as it
     * was, and so are the paths that CMake, Meson and configure have stored in the tree. */
    overlay view;
    bool has_view;
    bool adds_debug_information; /* to every compilation */
    const char *staged;          /* the name of the copy on the stage, or NULL */
    hp_strings files;            /* of the tree, relative */
} workspace;

hp_error *workspace_open(builder *run, workspace *space);
/* Makes a new copy of the tree under this name, and leaves it on the stage. */
hp_error *workspace_copy(workspace *space, const char *name);
hp_error *workspace_stage(workspace *space, const char *name);
/* Builds the copy on the stage, and leaves its records. `what` is for messages. */
hp_error *workspace_build(workspace *space, const char *what);
void workspace_discard(workspace *space);
const char *workspace_records(const workspace *space, const char *name);
/* Makes a path that a job has used relative to the tree, if it lies within. */
const char *workspace_relative(const workspace *space, const char *path);
