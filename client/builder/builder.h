/* One run of hotpatch-build. Each folder here uses only those above it in this list:
 *
 *     support/    strings, files and child processes
 *     source/     what diffs and preprocessed C say: lines, tokens, hunks
 *     objects/    compiled objects and linked files, cut into functions and variables
 *     compare/    which of those differ between two builds, and whether that is safe to patch
 *     output/     writes the patch file
 *     workspace/  runs the user's build in a copy of the tree, and records each compiler's run
 *     from_diff/  a patch from a diff
 *     from_c/     a patch from C files that were written as one */
#pragma once

#include "client/builder/output/table.h"

typedef struct {
    hp_arena *arena;
    /* From the command line. */
    hp_strings sources, diffs, keep_data;
    hp_strings command; /* after --: the build command, or flags for the sources */
    const char *source_directory, *target_path, *output, *cache, *debug_file;
    hp_patch_metadata metadata;
    bool is_verbose, is_quiet, as_json;

    const char *scratch; /* a directory that is removed at the end */
    hp_image *target;
    hp_summary summary;
    hp_buffer patch;
} builder;

/* Usage errors have this code. */
#define BAD_USAGE ((hotpatch_code)2)

/* Sets `is_answered` after printing --help or --version. */
hp_error *options_parse(builder *run, int argc, char **argv, bool *is_answered);
hp_error *build_from_c(builder *run);
hp_error *build_from_diff(builder *run);

HP_PRINTF(2) void report_progress(const builder *run, const char *format, ...);
void report_result(const builder *run, const hp_error *error);

const char *scratch_path(const builder *run, const char *name);
