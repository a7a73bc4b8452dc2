#include "daemon/upgrade/inputs.h"

#include "elf/debug_links.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* Whether the process's real, effective, saved and file system IDs are all this one. */
static bool has_only_id(const survey *found, const char *kind, unsigned id) {
    char *status = NULL;
    const char *wanted = hp_format(found->arena, "%u\t%u\t%u\t%u\n", id, id, id, id);
    return hp_succeeded(
               hp_read_text(found->arena, found->process->directory, "status", &status, NULL)) &&
           strncmp(hp_status_field(status, kind), wanted, strlen(wanted)) == 0;
}

/* Root of the host, or of the process's user namespace. */
static bool is_root_id(const survey *found, const char *map_name, unsigned id) {
    char *map = NULL;
    if (id)
        hp_ignore(hp_read_text(found->arena, found->process->directory, map_name, &map, NULL));
    for (char *line = NULL; (line = strsep(&map, "\n")) && *line;)
        if (strtoul(line, &line, 10) == 0 && strtoul(line, NULL, 10) == id)
            return true;
    return id == 0;
}

static hp_error *check_writers(const survey *found, int fd, const char *label) {
    struct stat file;
    const char *flaw = NULL;
    if (fstat(fd, &file) != 0)
        return hp_fail_errno("cannot examine %s", label);
    if (!is_root_id(found, "uid_map", file.st_uid) && !has_only_id(found, "Uid", file.st_uid))
        flaw = hp_format(found->arena, "belongs to user %u, and the process does not", file.st_uid);
    else if (file.st_mode & S_IWOTH ||
             (file.st_mode & S_IWGRP && !is_root_id(found, "gid_map", file.st_gid) &&
              !has_only_id(found, "Gid", file.st_gid)))
        flaw = "can be written by other users";
    return flaw ? hp_refuse("%s %s\nIf you trust it, make the patch with hotpatch-build --new, and "
                            "apply that.",
                            label, flaw)
                : NULL;
}

typedef struct {
    const call *request;
    const survey *found;
    const replaced_module *module;
    const char *id;
    bool is_alternate; /* the file into which dwz has moved what several have in common */
    hp_image *image;   /* once it is found */
    int fd;
    const char *path; /* within the module's tree; "" for a file from elsewhere */
} debug_search;

typedef enum {
    FROM_CALLER, /* who may patch the process anyway */
    FROM_ANYONE
} file_origin;

/* Takes over the descriptor, which may be -1. */
static void consider(debug_search *wanted, int fd, file_origin origin, const char *path) {
    hp_arena *arena = wanted->found->arena;
    hp_image *image = NULL;
    if (fd < 0)
        return;
    if (wanted->image ||
        (origin == FROM_ANYONE && !hp_succeeded(check_writers(wanted->found, fd, path))) ||
        !hp_succeeded(hp_image_open(arena, fd, &image)) ||
        strcmp(image->build_id, wanted->id) != 0 ||
        !(wanted->is_alternate ? hp_is_alternate_file(image) : image->has_dwarf)) {
        close(fd);
    } else if (hp_succeeded(hp_defer_close(arena, fd))) {
        wanted->image = image;
        wanted->fd = fd;
        wanted->path = path;
    }
}

static void try_near(debug_search *wanted, const char *path) {
    if (!wanted->image)
        consider(wanted, survey_open_near(wanted->found, wanted->module, path), FROM_ANYONE, path);
}

/* A directory is a tree of unpacked packages, is laid out like /usr/lib/debug, or is debuginfod's
 * cache. `path` is absolute. */
static void try_given(debug_search *wanted, const char *path) {
    const hotpatch_options *options = &wanted->request->options;
    const char *forms[] = {path, path + strlen(DEBUG_DIRECTORY),
                           hp_format(wanted->found->arena, "%s/debuginfo", wanted->id)};
    for (size_t i = 0; !wanted->image && i < options->debug_file_count; i++) {
        int given = options->debug_files[i];
        consider(wanted, fcntl(given, F_DUPFD_CLOEXEC, 0), FROM_CALLER, "");
        for (size_t j = 0; j < HP_COUNT(forms); j++)
            consider(wanted, hp_open_beneath(wanted->found->process, given, forms[j]), FROM_CALLER,
                     "");
    }
}

static void try_debug_directories(debug_search *wanted, const char *path) {
    try_given(wanted, path);
    try_near(wanted, path);
    if (!wanted->image)
        consider(wanted, hp_open_on_host(wanted->found->process, path), FROM_ANYONE, "");
}

static void try_build_id(debug_search *wanted) {
    if (strlen(wanted->id) > 2)
        try_debug_directories(wanted, hp_format(wanted->found->arena,
                                                DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug",
                                                wanted->id, wanted->id + 2));
}

static const char *beside(hp_arena *arena, const char *path, const char *name) {
    return hp_format(arena, "%.*s%s", (int)(basename(path) - path), path, name);
}

static void try_debuglink(debug_search *wanted, const hp_image *image, const char *path) {
    hp_arena *arena = wanted->found->arena;
    uint32_t checksum = 0;
    const char *link = hp_image_debuglink(image, &checksum);
    if (!link)
        return;
    try_near(wanted, beside(arena, path, link));
    try_near(wanted, beside(arena, path, hp_format(arena, ".debug/%s", link)));
    try_near(wanted, hp_format(arena, DEBUG_DIRECTORY "%s", beside(arena, path, link)));
}

static hp_error *add_result(const debug_search *wanted, comparer_inputs *inputs) {
    if (wanted->image)
        inputs->files[inputs->count++] = wanted->fd;
    else
        HP_PUSH(wanted->found->arena, &inputs->missing, wanted->id);
    return NULL;
}

/* `blank` says whose files they are. */
static hp_error *add_debug_files(debug_search blank, hp_image *image, const char *path,
                                 comparer_inputs *inputs) {
    debug_search debug = blank;
    debug_search alternate = blank;
    hp_alternate_link link;
    debug.id = image->build_id;
    if (image->has_dwarf && image->has_symtab) {
        debug.image = image;
        debug.path = path;
    } else {
        try_build_id(&debug);
        try_debuglink(&debug, image, path);
        HP_TRY(add_result(&debug, inputs));
    }
    if (!debug.image || !hp_image_alternate_link(debug.image, &link) || !*link.id)
        return NULL;
    alternate.id = link.id;
    alternate.is_alternate = true;
    try_build_id(&alternate);
    if (strncmp(link.path, DEBUG_DIRECTORY "/", strlen(DEBUG_DIRECTORY "/")) == 0)
        try_debug_directories(&alternate, link.path);
    try_near(&alternate,
             *link.path == '/' ? link.path : beside(blank.found->arena, debug.path, link.path));
    return add_result(&alternate, inputs);
}

static hp_error *open_build(const survey *found, int fd, const char *label, const char *build_id,
                            hp_image **image) {
    HP_TRY(check_writers(found, fd, label));
    if (!hp_succeeded(hp_image_open(found->arena, fd, image)))
        return hp_refuse("%s is no program or library for this machine", label);
    if (strcmp((*image)->build_id, build_id) != 0)
        return hp_refuse("%s has been written to", label);
    return *build_id ? NULL : hp_refuse("%s has no build ID; link it with -Wl,--build-id", label);
}

static unsigned long mount_of(hp_arena *arena, int fd) {
    char *facts = NULL;
    const char *path = hp_format(arena, "/proc/self/fdinfo/%d", fd);
    return hp_succeeded(hp_read_text(arena, AT_FDCWD, path, &facts, NULL))
               ? strtoul(hp_status_field(facts, "mnt_id"), NULL, 10)
               : 0;
}

/* A process may have entered a sandbox after it loaded the module. The same path then leads to some
 * other build, unless it still leads to the host's file. */
static hp_error *check_succession(const survey *found, const replaced_module *module,
                                  int old_file) {
    struct stat new;
    struct stat hosts;
    if (mount_of(found->arena, old_file) == mount_of(found->arena, module->new_file) ||
        (fstat(module->new_file, &new) == 0 && stat(module->new_path, &hosts) == 0 &&
         new.st_dev == hosts.st_dev &&new.st_ino == hosts.st_ino))
        return NULL;
    return hp_refuse("the file that it now has at that path is on another mount, so it may be no "
                     "update of the old one");
}

/* Two modules of a process may have one name, and two patches may not. A later update must keep the
 * name of the earlier. */
static const char *choose_suffix(const survey *found, const replaced_module *module,
                                 const hp_image *old) {
    const char *suffix = hp_format(found->arena, "-%.8s", module->build_id);
    const char *name = old->soname ? old->soname : basename(module->path);
    bool is_needed = module->earlier ? strstr(module->earlier->name, suffix) != NULL
                                     : survey_has_module(found, name, module->build_id);
    return is_needed ? suffix : "";
}

static hp_error *set_key(hp_arena *arena, comparer_inputs *inputs) {
    inputs->key = hp_format(arena, "%s ", inputs->suffix);
    for (size_t i = 0; i < inputs->count; i++) {
        struct stat file;
        if (fstat(inputs->files[i], &file) != 0)
            return hp_fail_errno("cannot examine a file of the update");
        inputs->key = hp_format(arena, "%s%" PRIx64 ":%" PRIx64 ":%lx.%lx ", inputs->key,
                                (uint64_t)file.st_dev, (uint64_t)file.st_ino, file.st_ctim.tv_sec,
                                file.st_ctim.tv_nsec);
    }
    return hp_arena_check(arena);
}

hp_error *inputs_open(const call *request, const survey *found, const replaced_module *module,
                      comparer_inputs *inputs) {
    const debug_search blank = {request, found, .module = module};
    hp_image *old = NULL;
    hp_image *new = NULL;
    bool is_certain = false;
    int old_file = hp_open_mapped_file(found->process, module->mapping, &is_certain);
    *inputs = (comparer_inputs){{old_file, module->new_file}, .count = 2};
    if (old_file < 0)
        return hp_fail(HOTPATCH_DENIED, "only root can read a library that has been replaced; use "
                                        "sudo, or the service");
    HP_TRY(hp_defer_close(found->arena, old_file));
    HP_TRY(check_succession(found, module, old_file));
    HP_TRY(open_build(found, module->new_file, "the new file", module->new_build_id, &new));
    HP_TRY(open_build(found, old_file, "the old file", module->build_id, &old));
    inputs->suffix = choose_suffix(found, module, old);
    inputs->new = new;
    HP_TRY(add_debug_files(blank, old, module->path + strlen(module->root), inputs));
    HP_TRY(add_debug_files(blank, new, module->new_path + strlen(module->root), inputs));
    return set_key(found->arena, inputs);
}

json_t *inputs_encode_missing(const comparer_inputs *inputs) {
    json_t *missing = json_array();
    HP_EACH (id, &inputs->missing)
        json_array_append_new(missing, json_string(*id));
    return missing;
}
