/* One run of hotpatch-build. Each folder here uses only those above it in this list:
 *
 *     support/    strings, files and child processes
 *     source/     what diffs and preprocessed C say: lines, tokens, hunks
 *     objects/    compiled objects and linked files, cut into functions and variables
 *     linked/     recovers the same from linked files, which have lost their relocations
 *     compare/    which of those differ between two builds, and whether that is safe to patch
 *     output/     writes the patch file
 *     from_binaries/  a patch from the old and the new build of a module
 *     workspace/  runs the user's build in a copy of the tree, and records each compiler's run
 *     series/     finds the diffs in a series, a folder or a debdiff, and applies them
 *     from_diff/  a patch from diffs
 *     from_jars/  a Java patch from two jars
 *     from_c/     a patch from C files that were written as one */
#pragma once

#include "client/builder/output/table.h"

#include <jansson.h>

/* What became of one fix. */
typedef struct {
    const char *name;
    enum {
        VERDICT_IN,
        VERDICT_NO_CODE,
        VERDICT_REFUSED
    } kind;
    const char *why; /* may be NULL unless it is refused */
    hp_strings cves;
} fix_verdict;

typedef struct builder {
    hp_arena *arena;
    /* From the command line. */
    hp_strings sources, diffs, keep_data, target_paths, debug_files;
    hp_strings command; /* after --: the build command, or flags for the sources */
    const char *source_directory, *output, *cache, *new_path;
    hp_patch_metadata metadata;
    bool is_verbose, is_quiet, as_json, is_partial;

    const char *scratch;     /* a directory that is removed at the end */
    const char *target_path; /* the first, or in a module its own */
    hp_image *target;
    hp_summary summary;
    hp_buffer patch;

    /* A copy of the run for each target. A form that takes several targets leaves a patch in each
     * copy whose code changes, and these become a bundle. Warnings go to the run itself. */
    HP_VECTOR(struct builder) modules;
    HP_VECTOR(fix_verdict) verdicts;

    struct {
        const char *patch; /* from --rehearse */
        size_t applies, reverts;
    } rehearsal;
} builder;

/* Usage errors have this code. */
#define BAD_USAGE ((hotpatch_code)2)

/* Sets `is_answered` after printing --help or --version. */
hp_error *options_parse(builder *run, int argc, char **argv, bool *is_answered);
hp_error *rehearse(builder *run);
hp_error *build_from_c(builder *run);
/* Whether the file is a jar or a class file. */
bool is_java_build(const char *path);
/* It writes the output too. `target` stays NULL. */
hp_error *build_from_jars(builder *run);
hp_error *build_from_diff(builder *run);
/* Opens its targets itself, since they may be in a package. */
hp_error *build_from_binaries(builder *run);
/* Sets `target` and the module's name from `target_path`. */
hp_error *builder_open_target(builder *run);
/* The same for a `target` that is open already, and was loaded from `path`. */
hp_error *builder_accept_target(builder *run, const char *path);
/* Takes the three arguments after AS_COMPARER. */
_Noreturn void serve_as_comparer(char **arguments);

HP_PRINTF(2) void report_progress(const builder *run, const char *format, ...);
json_t *report_as_json(const builder *run, const hp_error *error);
void report_result(const builder *run, const hp_error *error);

const char *scratch_path(const builder *run, const char *name);
