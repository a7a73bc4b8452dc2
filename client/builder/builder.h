/* One run of hotpatch-build. */
#pragma once

#include "client/builder/compare/table.h"

typedef struct {
    hp_arena *arena;
    /* What was asked for. */
    hp_strings sources, diffs;
    hp_strings command; /* after --: the build command, or flags for the sources */
    const char *source_directory, *target_path, *output, *cache, *debug_file;
    hp_identity identity;
    bool is_verbose, is_quiet, as_json;

    const char *scratch; /* a directory that is removed at the end */
    hp_image *target;
    hp_summary summary;
    hp_buffer patch;
} builder;

/* Usage errors have this code. */
#define BAD_USAGE ((hotpatch_code)2)

/* `is_answered` tells that it was --help or --version. */
hp_error *options_parse(builder *run, int argc, char **argv, bool *is_answered);
hp_error *build_from_sources(builder *run);
hp_error *build_from_diff(builder *run);

HP_PRINTF(2) void report_progress(const builder *run, const char *format, ...);
void report_result(const builder *run, const hp_error *error);

const char *scratch_path(const builder *run, const char *name);
