#include "client/builder/workspace/workspace.h"

#include "base/clock.h"
#include "client/builder/support/files.h"
#include "client/builder/workspace/compiler.h"
#include "client/builder/workspace/headers.h"
#include "client/builder/workspace/preload/preload.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (5 * HP_SECOND)

extern const char embedded_preload[], embedded_preload_end[];

static hp_error *resolve(hp_arena *arena, const char *path, const char **real) {
    char *found = realpath(path, NULL);
    if (!found)
        return hp_fail_errno("cannot use %s", path);
    *real = found;
    return hp_defer(arena, free, found);
}

hp_error *workspace_open(builder *run, workspace *space) {
    hp_arena *arena = run->arena;
    const char *cache = run->cache ? run->cache : scratch_path(run, "cache");
    const char *parent = "";
    *space = (workspace){.run = run};
    HP_TRY(resolve(arena, run->source_directory, &space->source));
    if (!file_exists(hp_format(arena, "%s/.", space->source)))
        return hp_fail(HOTPATCH_FAILED, "%s is not a directory", run->source_directory);
    if (path_is_within(run->scratch, space->source))
        return hp_fail(
            HOTPATCH_FAILED,
            "the scratch directory %s lies within the source; set TMPDIR to another place",
            run->scratch);
    if (hp_succeeded(resolve(arena,
                             file_exists(cache)
                                 ? cache
                                 : hp_format(arena, "%.*s.", (int)(basename(cache) - cache), cache),
                             &parent)) &&
        path_is_within(parent, space->source))
        return hp_fail(BAD_USAGE, "the cache %s must lie outside the source", cache);
    HP_TRY(directory_make(cache));
    HP_TRY(resolve(arena, cache, &space->cache));
    /* The cache's keys include the headers' path, so that must be the same in the next run. */
    HP_TRY(headers_provide(space->cache));
    HP_TRY(directory_make(scratch_path(run, "stage")));
    space->stage = hp_format(arena, "%s/stage/%s", run->scratch, basename(space->source));
    space->view = (overlay){scratch_path(run, "stage"), space->source};
    space->has_view = overlay_is_possible(&space->view);
    space->view.shown = space->stage;
    HP_TRY(directory_list(arena, space->source, &space->files));
    return file_write(scratch_path(run, "preload.so"), embedded_preload,
                      (uintptr_t)embedded_preload_end - (uintptr_t)embedded_preload);
}

static const char *parked_path(const workspace *space, const char *name) {
    return hp_format(space->run->arena, "%s/%s.tree", space->run->scratch, name);
}

const char *workspace_records(const workspace *space, const char *name) {
    return scratch_path(space->run, name);
}

static hp_error *clear_stage(workspace *space) {
    if (space->staged && rename(space->stage, parked_path(space, space->staged)) != 0)
        return hp_fail_errno("cannot move %s", space->stage);
    space->staged = NULL;
    return NULL;
}

hp_error *workspace_stage(workspace *space, const char *name) {
    HP_TRY(clear_stage(space));
    if (rename(parked_path(space, name), space->stage) != 0)
        return hp_fail_errno("cannot move %s", parked_path(space, name));
    space->staged = name;
    return NULL;
}

void workspace_discard(workspace *space) {
    directory_remove(space->stage);
    space->staged = NULL;
}

/* Removes a configured build directory. It holds the tree's absolute path, and would build there.
 */
static void forget_configuration(const workspace *space, const char *file) {
    hp_arena *arena = space->run->arena;
    const char *name = basename(file);
    if (strcmp(name, "CMakeCache.txt") != 0 && strcmp(name, "build.ninja") != 0 &&
        strcmp(name, "config.status") != 0)
        return;
    const char *directory = hp_format(arena, "%s/%.*s", space->stage, (int)(name - file), file);
    bool holds_source = file_exists(hp_format(arena, "%sCMakeLists.txt", directory)) ||
                        file_exists(hp_format(arena, "%sconfigure", directory));
    if (name > file && !holds_source)
        directory_remove(directory);
    else if (strcmp(name, "CMakeCache.txt") == 0)
        unlink(hp_format(arena, "%s%s", directory, name));
}

static hp_error *run_tool(const workspace *space, const hp_strings *arguments) {
    job tool = {*arguments, .log = scratch_path(space->run, "log")};
    HP_TRY(job_run(&tool));
    return job_check(&tool, "copying the source");
}

hp_error *workspace_copy(workspace *space, const char *name) {
    hp_arena *arena = space->run->arena;
    HP_TRY(clear_stage(space));
    const char *copy[] = {"cp", "-a", "--reflink=auto", "--", space->source, space->stage};
    const char *unlock[] = {"chmod", "-R", "u+w", "--", space->stage};
    HP_TRY(run_tool(space, &(hp_strings){copy, HP_COUNT(copy), 0}));
    HP_TRY(run_tool(space, &(hp_strings){unlock, HP_COUNT(unlock), 0}));
    space->staged = name;
    /* Touch the sources, so that a tree that is built already gets compiled again. */
    HP_EACH (file, &space->files) {
        if (language_of(*file))
            utimensat(AT_FDCWD, hp_format(arena, "%s/%s", space->stage, *file), NULL,
                      AT_SYMLINK_NOFOLLOW);
        else if (!space->has_view)
            forget_configuration(space, *file);
    }
    return NULL;
}

typedef struct {
    const builder *run;
    const char *counter;
    uint64_t start, next;
} progress;

static void show_progress(void *context) {
    progress *build = context;
    struct stat counter = {0};
    if (hp_now() < build->next)
        return;
    stat(build->counter, &counter);
    build->next = hp_now() + PROGRESS_INTERVAL;
    report_progress(build->run, "  %d s, files compiled: %lld",
                    (int)((hp_now() - build->start) / HP_SECOND), (long long)counter.st_size);
}

static hp_error *set_command(const workspace *space, job *build) {
    hp_arena *arena = space->run->arena;
    const hp_strings *command = &space->run->command;
    const char *first = command->items[0];
    /* People quote a whole command line, or begin it with a variable. */
    if (command->count == 1 && strpbrk(first, " ;&") &&
        !file_exists(hp_format(arena, "%s/%s", space->stage, first)))
        APPEND(arena, &build->arguments, "sh", "-c");
    else if (strchr(first, '='))
        APPEND(arena, &build->arguments, "env");
    HP_EACH (word, command) {
        if (!space->has_view && strstr(*word, space->source))
            return hp_fail(BAD_USAGE,
                           "the build command names %s, and would build there instead of in "
                           "the copy; use relative paths",
                           space->source);
        APPEND(arena, &build->arguments, *word);
    }
    return NULL;
}

hp_error *workspace_build(workspace *space, const char *what) {
    const builder *run = space->run;
    hp_arena *arena = run->arena;
    const char *records = workspace_records(space, space->staged);
    const char *preloaded = getenv("LD_PRELOAD");
    const char *self = "";
    progress state = {run, hp_format(arena, "%s/progress", records), hp_now(),
                      hp_now() + PROGRESS_INTERVAL};
    job build = {.directory = space->has_view ? space->source : space->stage,
                 .view = space->has_view ? &space->view : NULL,
                 .log = run->is_verbose ? NULL : scratch_path(run, "log"),
                 .on_tick = run->is_verbose ? NULL : show_progress,
                 .context = &state};
    HP_TRY(directory_make(records));
    HP_TRY(resolve(arena, "/proc/self/exe", &self));
    HP_TRY(set_command(space, &build));
    APPEND(
        arena, &build.settings, hp_format(arena, "PWD=%s", build.directory),
        hp_format(arena, "LD_PRELOAD=%s/preload.so %s", run->scratch, preloaded ? preloaded : ""),
        hp_format(arena, ENV_BUILDER "=%s", self), hp_format(arena, ENV_RECORDS "=%s", records),
        hp_format(arena, ENV_CACHE "=%s", space->cache), "CCACHE_DISABLE=1");
    if (space->adds_debug_information)
        APPEND(arena, &build.settings, ENV_DEBUG "=1");
    if (!space->has_view)
        APPEND(arena, &build.settings,
               hp_format(arena, ENV_PREFIX_MAP "=-ffile-prefix-map=%s=%s", space->stage,
                         space->source));
    report_progress(run, "Building %s", what);
    HP_TRY(job_run(&build));
    return job_check(&build, hp_format(arena, "building %s", what));
}

const char *workspace_relative(const workspace *space, const char *path) {
    const char *root = space->has_view ? space->source : space->stage;
    if (!path_is_within(path, root))
        return path;
    return path + strlen(root) + (path[strlen(root)] == '/');
}
