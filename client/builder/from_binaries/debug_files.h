/* Finds the symbols and DWARF of a linked file. */
#pragma once

#include "client/builder/builder.h"
#include "client/builder/from_binaries/update.h"

typedef struct {
    builder *run;
    HP_VECTOR(hp_image *) files; /* that the user gave */
    hp_strings directories;      /* each is laid out like /usr/lib/debug */
} debug_sources;

/* Takes each --debug-file: an ELF file, a debug package or a directory. */
hp_error *debug_sources_open(builder *run, debug_sources *sources);
/* Adds the debug files of an unpacked package. */
hp_error *debug_sources_add_root(debug_sources *sources, const char *root);
/* Completes a binary whose `file` has been read from `location`. Refuses if it has no symbols or no
 * DWARF. */
hp_error *debug_sources_complete(debug_sources *sources, const char *location, hp_binary *binary);

/* Makes the patch from the open `target` to `new`. If their code is the same, the patch changes
 * nothing, and only tells that the process is as good as the new build. */
hp_error *build_from_open_files(builder *run, debug_sources *debug, hp_image *new);
