#include "daemon/fleet/program_names.h"

#include "process/host.h"
#include "process/process.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WILDCARDS "*?[\\"

static char *read_entry(hp_arena *arena, pid_t pid, const char *name, size_t *size) {
    char *text = NULL;
    const char *path = hp_format(arena, "/proc/%d/%s", pid, name);
    return hp_succeeded(hp_read_text(arena, AT_FDCWD, path, &text, size)) ? text : NULL;
}

static bool may_have_gained_privileges(pid_t pid) {
    HP_SCRATCH(scratch);
    size_t size = 0;
    const char *vector = read_entry(&scratch, pid, "auxv", &size);
    Elf64_auxv_t entry;
    for (size_t at = 0; vector && at + sizeof entry <= size; at += sizeof entry) {
        memcpy(&entry, vector + at, sizeof entry);
        if (entry.a_type == AT_SECURE)
            return entry.a_un.a_val != 0;
    }
    return true;
}

/* Whoever starts a program chooses its command, with a link. That must not keep a fix out of a
 * set-user-ID program. */
bool program_names_read(pid_t pid, program_names *names) {
    HP_SCRATCH(scratch);
    size_t size = 0;
    const char *command = read_entry(&scratch, pid, "comm", &size);
    *names = (program_names){.pid = pid};
    if (command && size && !may_have_gained_privileges(pid))
        snprintf(names->command, sizeof names->command, "%.*s", (int)size - 1, command);
    return hp_program_path(pid, names->path);
}

/* Paths are compared and not files, since the executable may have been replaced. */
static bool leads_to_program(const program_names *names, const char *path) {
    HP_SCRATCH(scratch);
    char found[PATH_MAX] = "";
    int fd = open(hp_format(&scratch, "/proc/%d/root%s", names->pid, path), O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = readlink(hp_format(&scratch, "/proc/self/fd/%d", fd), found, PATH_MAX - 1);
    close(fd);
    return length > 0 && strcmp(found, names->path) == 0;
}

static bool has_link_named(const program_names *names, const char *name) {
    HP_SCRATCH(scratch);
    int own_length = (int)(basename(names->path) - names->path);
    const char *const folders[] = {hp_format(&scratch, "%.*s", own_length, names->path),
                                   "/usr/local/sbin/",
                                   "/usr/local/bin/",
                                   "/usr/sbin/",
                                   "/usr/bin/",
                                   "/sbin/",
                                   "/bin/"};
    for (size_t i = 0; i < HP_COUNT(folders); i++)
        if (leads_to_program(names, hp_format(&scratch, "%s%s", folders[i], name)))
            return true;
    return false;
}

static bool matches_name(const program_names *names, const char *pattern) {
    const char *command = names->command;
    if (fnmatch(pattern, basename(names->path), 0) == 0 ||
        (*command && fnmatch(pattern, command, 0) == 0))
        return true;
    if (strlen(command) == PROGRAM_MAX_COMMAND && strncmp(pattern, command, strlen(command)) == 0)
        return true;
    return !strpbrk(pattern, WILDCARDS) && has_link_named(names, pattern);
}

/* /proc shows a path without symbolic links, so those before the first wildcard are followed. */
static bool matches_through_links(const program_names *names, const char *pattern) {
    HP_SCRATCH(scratch);
    char real[PATH_MAX];
    const char *wildcard = strpbrk(pattern, WILDCARDS);
    const char *rest =
        wildcard ? memrchr(pattern, '/', (size_t)(wildcard - pattern)) : strchr(pattern, 0);
    return rest && realpath(hp_format(&scratch, "%.*s", (int)(rest - pattern), pattern), real) &&
           strncmp(real, names->path, strlen(real)) == 0 &&
           fnmatch(rest, names->path + strlen(real), FNM_LEADING_DIR) == 0;
}

bool program_names_match(const program_names *names, const char *pattern) {
    HP_SCRATCH(scratch);
    const char *last_slash = strrchr(pattern, '/');
    if (!last_slash)
        return matches_name(names, pattern);
    if (!last_slash[1])
        pattern = hp_format(&scratch, "%s*", pattern);
    return fnmatch(pattern, names->path, FNM_LEADING_DIR) == 0 ||
           matches_through_links(names, pattern) ||
           (!strpbrk(pattern, WILDCARDS) && leads_to_program(names, pattern));
}
