/* The user's diffs. patch(1) applies them; we read their headers and check their hunks. */
#pragma once

#include "client/builder/source/lines.h"
#include "client/builder/workspace/workspace.h"

/* Copies the diffs to the scratch directory, and takes missing metadata from their headers. */
hp_error *diffs_read(builder *run);
/* Applies the diffs to the copy on the stage. `touched` gets the relative paths of their files. */
hp_error *diffs_apply(workspace *space, hp_strings *touched);
/* Makes the sources on the stage keep their old line numbers. */
hp_error *diffs_keep_line_numbers(workspace *space, const hp_strings *touched, hp_edits *edits);
