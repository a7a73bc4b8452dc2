/* The edits of `set` or `redirect` as a patch file, so that they can be installed. They are kept as
 * they were typed, and resolved in each process. */
#pragma once

#include "commit/backend.h"

hp_error *hp_edit_file_write(hp_arena *arena, const hp_patch_input *input, hp_buffer *file);
/* If the input is such a file, turns it into its edits. They point into the file. */
hp_error *hp_edit_file_open(hp_arena *arena, hp_patch_input *input);
