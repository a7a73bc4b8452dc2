/* The user's diffs. patch(1) applies them; we read their headers and check their hunks. */
#pragma once

#include "client/builder/compare/lines.h"
#include "client/builder/workspace.h"

/* Keeps them in the scratch directory, and fills in what the identity lacks. */
hp_error *diffs_read(builder *run);
/* To the copy on the stage. `touched` gets the files' relative paths. */
hp_error *diffs_apply(workspace *space, hp_strings *touched);
/* Makes the sources on the stage keep their old line numbers. */
hp_error *diffs_keep_line_numbers(workspace *space, const hp_strings *touched,
                                  hp_edited_lines *edits);
