#include "client/ctl/debug_packages.h"

#include "client/ctl/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_OPEN_FOLDERS = 16
};

static bool is_package(const char *path) {
    static const char magic[] = "!<arch>\ndebian-binary";
    char start[sizeof magic] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool matches = pread(fd, start, strlen(magic), 0) > 0 && strcmp(start, magic) == 0;
    close(fd);
    return matches;
}

static bool make_directory(command *parsed) {
    const char *base = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/hotpatchctl-XXXXXX", base && *base ? base : "/tmp");
    return mkdtemp(path) && (parsed->unpacked = strdup(path));
}

/* dpkg-deb gives its directory the mode that the package has for /, so it gets an inner one. Each
 * package has its own, since two versions have their dwz files at one path. */
static int unpack(command *parsed, const char *path, size_t number, char root[static PATH_MAX]) {
    if (!parsed->unpacked && !make_directory(parsed))
        return command_reject(parsed, EXIT_FAILED, "cannot make a directory to unpack %s in: %s",
                              path, strerror(errno));
    snprintf(root, PATH_MAX, "%s/%zu", parsed->unpacked, number);
    const char *words[] = {"dpkg-deb", "--extract", "--", path, root, NULL};
    char *arguments[sizeof words / sizeof *words];
    memcpy(arguments, words, sizeof words);
    pid_t pid = 0;
    int status = -1;
    int error = posix_spawnp(&pid, words[0], NULL, NULL, arguments, environ);
    if (error)
        return command_reject(parsed, EXIT_FAILED, "cannot run dpkg-deb to unpack %s: %s", path,
                              strerror(error));
    waitpid(pid, &status, 0);
    return status ? command_reject(parsed, EXIT_FAILED, "cannot unpack %s", path) : EXIT_DONE;
}

int debug_packages_open(command *parsed, const json_t *paths) {
    json_t *opened = json_array();
    char root[PATH_MAX] = "";
    int code = EXIT_DONE;
    for (size_t i = 0; !code && i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (is_package(path)) {
            code = unpack(parsed, path, i, root);
            path = root;
        }
        json_array_append_new(opened, json_string_nocheck(path));
    }
    code = code ? code : files_open_debug_files(parsed, opened);
    json_decref(opened);
    return code;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

void debug_packages_remove(command *parsed) {
    if (parsed->unpacked)
        nftw(parsed->unpacked, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    free(parsed->unpacked);
    parsed->unpacked = NULL;
}
