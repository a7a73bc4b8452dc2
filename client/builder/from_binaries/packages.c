#include "client/builder/from_binaries/packages.h"

#include "client/builder/support/files.h"
#include "client/builder/support/job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_package(const char *path) {
    static const char magic[] = "!<arch>\ndebian-binary";
    char start[sizeof magic - 1];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool matches = pread(fd, start, sizeof start, 0) == (ssize_t)sizeof start &&
                   memcmp(start, magic, sizeof start) == 0;
    close(fd);
    return matches;
}

hp_error *package_architecture(const builder *run, const char *path, const char **name) {
    job reader = {.log = scratch_path(run, "unpack.log")};
    hp_buffer said = {0};
    APPEND(run->arena, &reader.arguments, "dpkg-deb", "--field", "--", path, "Architecture");
    HP_TRY(job_run(&reader));
    HP_TRY(job_check(&reader, hp_format(run->arena, "unpacking %s", path)));
    HP_TRY(file_read(run->arena, reader.log, &said));
    /* Any warnings come first. */
    for (const char *line = *name = (const char *)said.bytes; *line; line = hp_next_line(line))
        *name = hp_format(run->arena, "%.*s", (int)strcspn(line, "\n"), line);
    return NULL;
}

hp_error *package_unpack(builder *run, const char *path, const char **root) {
    job unpack = {.log = scratch_path(run, "unpack.log")};
    const char *folder = mkdtemp((char *)scratch_path(run, "package-XXXXXX"));
    if (!folder)
        return hp_fail_errno("cannot create a directory in %s", run->scratch);
    /* dpkg-deb gives its directory the mode that the package has for /. */
    const char *within = hp_format(run->arena, "%s/root", folder);
    report_progress(run, "Unpacking %s", path);
    APPEND(run->arena, &unpack.arguments, "dpkg-deb", "--extract", "--", path, within);
    HP_TRY(job_run(&unpack));
    HP_TRY(job_check(&unpack, hp_format(run->arena, "unpacking %s", path)));
    *root = within;
    return NULL;
}

typedef struct {
    const char *key;
    const char *file;
} packaged_module;

typedef HP_VECTOR(packaged_module) packaged_modules;

/* A library's file name holds its whole version, so its soname stands for it. /lib and /usr/lib are
 * one place. */
static const char *key_of(hp_arena *arena, const char *file, const hp_image *image) {
    const char *path = has_prefix(file, "usr/") ? file + strlen("usr/") : file;
    return hp_format(arena, "%.*s%s", (int)(basename(path) - path), path,
                     image->soname && has_prefix(basename(path), "lib") ? image->soname
                                                                        : basename(path));
}

static hp_error *list_modules(hp_arena *arena, const char *root, packaged_modules *modules) {
    hp_strings files = {0};
    HP_TRY(directory_list(arena, root, &files));
    HP_EACH (file, &files) {
        HP_SCRATCH(scratch);
        hp_image *image = NULL;
        if (!has_prefix(*file, "usr/lib/debug/") &&
            hp_succeeded(
                file_open_image(&scratch, hp_format(&scratch, "%s/%s", root, *file), &image)) &&
            hp_image_segment(image, PT_LOAD))
            HP_PUSH(arena, modules, (packaged_module){key_of(arena, *file, image), *file});
    }
    return NULL;
}

static const packaged_module *successor_of(const packaged_module *old,
                                           const packaged_modules *all) {
    const packaged_module *found = NULL;
    HP_EACH (new, all) {
        if (strcmp(new->file, old->file) == 0)
            return new;
        found = !found && strcmp(new->key, old->key) == 0 ? new : found;
    }
    return found;
}

hp_error *packages_pair_modules(builder *run, const char *old_root, const char *new_root,
                                module_list *modules) {
    hp_arena *arena = run->arena;
    packaged_modules old = {0};
    packaged_modules new = {0};
    HP_TRY(list_modules(arena, old_root, &old));
    HP_TRY(list_modules(arena, new_root, &new));
    HP_EACH (one, &old) {
        const packaged_module *next = successor_of(one, &new);
        if (next)
            HP_PUSH(arena, modules,
                    (module_paths){hp_format(arena, "%s/%s", old_root, one->file),
                                   hp_format(arena, "%s/%s", new_root, next->file),
                                   hp_format(arena, "/%s of %s", one->file, run->target_path),
                                   hp_format(arena, "/%s of %s", next->file, run->new_path)});
        else
            APPEND(arena, &run->summary.warnings,
                   hp_format(arena, "%s no longer has /%s; a process that uses it needs a restart",
                             run->new_path, one->file));
    }
    return modules->count ? NULL
                          : hp_refuse("%s and %s have no program or library in common",
                                      run->target_path, run->new_path);
}
