/* Looks in this order: the files that the user gave, the file itself, the debug directories, its
 * debuglink, and debuginfod. Only a file with the right build ID counts. */
#include "client/builder/from_binaries/debug_files.h"

#include "client/builder/from_binaries/packages.h"
#include "client/builder/support/files.h"
#include "client/builder/support/job.h"
#include "elf/debug_links.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SYSTEM_DIRECTORY "/usr/lib/debug"

typedef struct {
    const char *id;
    bool is_alternate; /* the file into which dwz has moved what several have in common */
    hp_image *found;
    const char *path;
} search;

hp_error *debug_sources_add_root(debug_sources *sources, const char *root) {
    hp_arena *arena = sources->run->arena;
    APPEND(arena, &sources->directories, hp_format(arena, "%s" SYSTEM_DIRECTORY, root));
    return NULL;
}

static hp_error *add_given(debug_sources *sources, const char *path) {
    builder *run = sources->run;
    hp_image *image = NULL;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        APPEND(run->arena, &sources->directories, path);
        return debug_sources_add_root(sources, path);
    }
    if (is_package(path)) {
        HP_TRY(package_unpack(run, path, &path));
        return debug_sources_add_root(sources, path);
    }
    HP_TRY(file_open_image(run->arena, path, &image));
    HP_PUSH(run->arena, &sources->files, image);
    return NULL;
}

hp_error *debug_sources_open(builder *run, debug_sources *sources) {
    *sources = (debug_sources){.run = run};
    HP_EACH (path, &run->debug_files)
        HP_TRY(add_given(sources, *path));
    return debug_sources_add_root(sources, "");
}

static void consider(search *wanted, hp_image *image, const char *path) {
    if (wanted->found || !*wanted->id || strcmp(image->build_id, wanted->id) != 0 ||
        !(wanted->is_alternate ? hp_is_alternate_file(image) : image->has_dwarf))
        return;
    wanted->found = image;
    wanted->path = path;
}

static void try_path(hp_arena *arena, search *wanted, const char *path) {
    hp_image *image = NULL;
    if (!wanted->found && hp_succeeded(file_open_image(arena, path, &image)))
        consider(wanted, image, path);
}

static void try_known_places(const debug_sources *sources, search *wanted) {
    hp_arena *arena = sources->run->arena;
    HP_EACH (file, &sources->files)
        consider(wanted, *file, "");
    for (size_t i = 0; strlen(wanted->id) > 2 && i < sources->directories.count; i++)
        try_path(arena, wanted,
                 hp_format(arena, "%s/.build-id/%.2s/%s.debug", sources->directories.items[i],
                           wanted->id, wanted->id + 2));
}

/* Through elfutils' program, which prints the path of its cached copy last. */
static hp_error *try_debuginfod(const debug_sources *sources, search *wanted) {
    builder *run = sources->run;
    const char *servers = getenv("DEBUGINFOD_URLS");
    job fetch = {.log = scratch_path(run, "debuginfod.log")};
    hp_buffer said = {0};
    if (wanted->found || !*wanted->id || !servers || !*servers)
        return NULL;
    report_progress(run, "Asking debuginfod for %s", wanted->id);
    APPEND(run->arena, &fetch.arguments, "debuginfod-find", "debuginfo", wanted->id);
    HP_TRY(job_run(&fetch));
    if (fetch.code == 127)
        return strings_add_once(run->arena, &run->summary.warnings,
                                "DEBUGINFOD_URLS is set, but debuginfod-find is not installed");
    HP_TRY(file_read(run->arena, fetch.log, &said));
    for (const char *line = (const char *)said.bytes; !fetch.code && *line;
         line = hp_next_line(line))
        if (!*hp_next_line(line))
            try_path(run->arena, wanted,
                     hp_format(run->arena, "%.*s", (int)strcspn(line, "\n"), line));
    return NULL;
}

static const char *beside(hp_arena *arena, const char *path, const char *name) {
    char *real = realpath(path, NULL);
    const char *file = real ? real : path;
    const char *result = hp_format(arena, "%.*s%s", (int)(basename(file) - file), file, name);
    free(real);
    return result;
}

static void try_debuglink(hp_arena *arena, const char *location, const hp_image *image,
                          search *wanted) {
    uint32_t checksum = 0;
    const char *link = hp_image_debuglink(image, &checksum);
    if (!link)
        return;
    try_path(arena, wanted, beside(arena, location, link));
    try_path(arena, wanted, beside(arena, location, hp_format(arena, ".debug/%s", link)));
    try_path(arena, wanted, hp_format(arena, SYSTEM_DIRECTORY "%s", beside(arena, location, link)));
}

static hp_error *find_alternate(const debug_sources *sources, const char *name,
                                const search *debug) {
    hp_arena *arena = sources->run->arena;
    hp_alternate_link link;
    if (!hp_image_alternate_link(debug->found, &link))
        return NULL;
    search wanted = {link.id, .is_alternate = true};
    try_known_places(sources, &wanted);
    for (size_t i = 0;
         has_prefix(link.path, SYSTEM_DIRECTORY "/") && i < sources->directories.count; i++)
        try_path(arena, &wanted,
                 hp_format(arena, "%s%s", sources->directories.items[i],
                           link.path + strlen(SYSTEM_DIRECTORY)));
    try_path(arena, &wanted, *link.path == '/' ? link.path : beside(arena, debug->path, link.path));
    HP_TRY(try_debuginfod(sources, &wanted));
    debug->found->alternate = wanted.found;
    if (!*link.id)
        return hp_refuse("the debug information of %s cannot be used: its link to a dwz file is "
                         "damaged, or has the form of `dwz -5`",
                         name);
    return wanted.found ? NULL
                        : hp_refuse("the debug information of %s needs the dwz file %s (build ID "
                                    "%s); give it, or the whole debug package, with --debug-file",
                                    name, link.path, link.id);
}

hp_error *debug_sources_complete(debug_sources *sources, const char *location, hp_binary *binary) {
    hp_image *image = binary->file->image;
    search wanted = {.id = image->build_id};
    try_known_places(sources, &wanted);
    if (!wanted.found && image->has_dwarf)
        wanted = (search){.found = image, .path = location};
    try_debuglink(sources->run->arena, location, image, &wanted);
    HP_TRY(try_debuginfod(sources, &wanted));
    if (!wanted.found || !(wanted.found->has_symtab || image->has_symtab))
        return hp_refuse(
            "%s (build ID %s) has no %s, so the layouts of its types cannot be checked\n"
            "Give its debug file or its -dbgsym package with --debug-file, install that package, "
            "or "
            "set DEBUGINFOD_URLS to your distribution's server. For your own code, build with -g.",
            binary->path, *image->build_id ? image->build_id : "none",
            wanted.found ? "symbols" : "debug information");
    HP_TRY(find_alternate(sources, binary->path, &wanted));
    binary->debug = wanted.found;
    hp_error *error = hp_symtab_read(image, wanted.found, &binary->file->symtab);
    return error ? hp_explain(error, "cannot use the debug file of %s", binary->path) : NULL;
}
