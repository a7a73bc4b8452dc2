/* hotpatch-build: source files, a diff or a newer build in, a pinned patch out. */
#include "arch/toolchains.h"
#include "client/builder/builder.h"
#include "client/builder/cross.h"
#include "client/builder/output/origin.h"
#include "client/builder/support/files.h"
#include "client/builder/support/job.h"
#include "client/builder/workspace/intercept.h"
#include "client/builder/workspace/preload/preload.h"
#include "patch/request/bundle.h"
#include "proto/comparer.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DELETED " (deleted)"

const char *scratch_path(const builder *run, const char *name) {
    return hp_format(run->arena, "%s/%s", run->scratch, name);
}

static void remove_scratch(void *path) {
    directory_remove(path);
    free(path);
}

static hp_error *make_scratch(builder *run) {
    const char *base = getenv("TMPDIR");
    /* LD_PRELOAD cannot name a file whose path has a space or a colon. */
    if (!base || !*base || strpbrk(base, " :"))
        base = "/tmp";
    char *made = mkdtemp((char *)hp_format(run->arena, "%s/hotpatch-build-XXXXXX", base));
    char *path = made ? realpath(made, NULL) : NULL;
    if (!path)
        return hp_fail_errno("cannot create a directory in %s", base);
    run->scratch = path;
    return hp_defer(run->arena, remove_scratch, path);
}

/* /proc/PID/exe still names a file that has been deleted, or that only a container has. */
static const char *real_path(hp_arena *arena, const char *path) {
    char found[PATH_MAX] = "";
    if (realpath(path, found))
        return hp_format(arena, "%s", found);
    ssize_t length = readlink(path, found, sizeof found - 1);
    if (length <= 0)
        return path;
    found[length] = 0;
    if (has_suffix(found, DELETED))
        length -= (ssize_t)strlen(DELETED);
    return hp_format(arena, "%.*s", (int)length, found);
}

/* The target's name within the patch: its soname or file name, in characters that a place may hold.
 */
static const char *module_name(const builder *run, const char *path) {
    const char *file = run->target->soname ? run->target->soname : real_path(run->arena, path);
    char *name = (char *)hp_format(run->arena, "%s", basename(file));
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-", *at))
            *at = '_';
    return *name ? name : "target";
}

hp_error *builder_accept_target(builder *run, const char *path) {
    if (!hp_image_segment(run->target, PT_LOAD))
        return hp_refuse("%s is not an executable or a shared library", run->target_path);
    if (!*run->target->build_id)
        return hp_refuse("%s has no build ID, so no patch can be pinned to it; link it with "
                         "-Wl,--build-id, or bind a patch by name with cc -O2 -fPIC -c",
                         run->target_path);
    run->metadata.module = module_name(run, path);
    return NULL;
}

hp_error *builder_open_target(builder *run) {
    HP_TRY(file_open_image(run->arena, run->target_path, &run->target));
    return builder_accept_target(run, run->target_path);
}

static hp_error *open_modules(builder *run) {
    HP_EACH (path, &run->target_paths) {
        builder module = *run;
        bool is_known = false;
        module.target_path = *path;
        HP_TRY(builder_open_target(&module));
        /* A library is often there under several names. */
        HP_EACH (other, &run->modules)
            is_known = is_known || strcmp(other->target->build_id, module.target->build_id) == 0;
        if (!is_known)
            HP_PUSH(run->arena, &run->modules, module);
    }
    run->target = run->modules.items[0].target;
    run->metadata = run->modules.items[0].metadata;
    return NULL;
}

/* Drops the modules without a patch, and makes one file of the others. */
static hp_error *join_modules(builder *run) {
    HP_VECTOR(hp_buffer) patches = {0};
    if (run->patch.size)
        run->modules.items[0] = *run;
    HP_EACH (module, &run->modules) {
        if (!module->patch.size)
            continue;
        run->modules.items[patches.count] = *module;
        HP_PUSH(run->arena, &patches, module->patch);
    }
    run->modules.count = patches.count;
    run->patch = patches.count == 1 ? patches.items[0] : (hp_buffer){.arena = run->arena};
    if (patches.count != 1)
        hp_bundle_write(patches.items, patches.count, &run->patch);
    return hp_arena_check(run->arena);
}

static bool is_among_files(const hp_strings *paths, const struct stat *file) {
    struct stat other;
    HP_EACH (path, paths)
        if (stat(*path, &other) == 0 && other.st_dev == file->st_dev &&
            other.st_ino == file->st_ino)
            return true;
    return false;
}

/* Checks that the output can be written, before a long build is spent on it. */
static hp_error *check_output(const builder *run) {
    struct stat output;
    if (access(
            hp_format(run->arena, "%.*s.", (int)(basename(run->output) - run->output), run->output),
            W_OK) != 0)
        return hp_fail_errno("cannot write %s", run->output);
    if (stat(run->output, &output) != 0)
        return NULL;
    if (!S_ISREG(output.st_mode))
        return hp_fail(HOTPATCH_FAILED, "cannot write %s: it is not a regular file", run->output);
    if (is_among_files(&run->diffs, &output) || is_among_files(&run->sources, &output) ||
        is_among_files(&run->target_paths, &output) || is_among_files(&run->debug_files, &output) ||
        (run->new_path &&
         is_among_files(&(hp_strings){(const char *[]){run->new_path}, 1, 0}, &output)))
        return hp_fail(BAD_USAGE, "the output %s is also an input", run->output);
    return NULL;
}

static hp_error *build(builder *run, char **argv) {
    hp_bundle bundle;
    origin_begin(run->arena, &run->metadata.origin);
    HP_TRY(make_scratch(run));
    if (HP_PLANS_FOR_HOST)
        HP_TRY(cross_hand_over(run, argv));
    if (!run->new_path)
        HP_TRY(open_modules(run));
    HP_TRY(check_output(run));
    if (HP_PLANS_FOR_HOST && run->new_path &&
        (is_java_build(run->target_path) || is_java_build(run->new_path)))
        return build_from_jars(run);
    HP_TRY(run->new_path      ? build_from_binaries(run)
           : run->diffs.count ? build_from_diff(run)
                              : build_from_c(run));
    HP_TRY(join_modules(run));
    /* Read the patch as `apply` will, so that a file that it would reject is never written. */
    HP_TRY(hp_bundle_read(run->arena, NULL, run->patch.bytes, run->patch.size, &bundle));
    if (jobs_interruption())
        return hp_fail(HOTPATCH_FAILED, "interrupted");
    return file_write(run->output, run->patch.bytes, run->patch.size);
}

int main(int argc, char **argv) {
    if (argc > 3 && strcmp(argv[1], AS_COMPILER) == 0)
        return intercept(argv[2], argc - 3, argv + 3);
    if (HP_PLANS_FOR_HOST && argc == 6 && strcmp(argv[1], AS_COMPARER) == 0)
        serve_as_comparer(argv + 2);
    hp_arena arena = {0};
    builder run = {.arena = &arena};
    bool is_answered = false;
    hp_error *error = options_parse(&run, argc, argv, &is_answered);
    if (!error && !is_answered && !run.rehearsal.patch)
        error = build(&run, argv);
    else if (!error && !is_answered)
        error = HP_PLANS_FOR_HOST ? rehearse(&run)
                                  : hp_refuse("only " HP_MACHINE_NAME " can rehearse its patches");
    if (!is_answered)
        report_result(&run, error);
    int code = error ? (int)error->code : EXIT_SUCCESS;
    hotpatch_error_free(error);
    hp_arena_clear(&arena);
    return code && jobs_interruption() ? 128 + jobs_interruption() : code;
}
