#include "daemon/fleet/cgroups.h"

#include "process/process.h"

#include <fcntl.h>
#include <string.h>

#define MOUNT_POINT "/sys/fs/cgroup"
#define HEX_DIGITS "0123456789abcdef"

enum {
    SHORT_ID_DIGITS = 12,
    ID_DIGITS = 64
};

/* One line of /proc/PID/cgroup. Version 2 has no controllers. */
typedef struct {
    const char *controllers, *path;
} membership;

static bool any_membership(pid_t pid, bool (*matches)(membership, const char *),
                           const char *wanted) {
    HP_SCRATCH(scratch);
    char *rest = NULL;
    if (!hp_succeeded(hp_read_text(&scratch, AT_FDCWD, hp_format(&scratch, "/proc/%d/cgroup", pid),
                                   &rest, NULL)))
        return false;
    for (char *line = NULL; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && matches((membership){controllers, line}, wanted))
            return true;
    }
    return false;
}

/* What follows the directory in the path, or NULL if the path lies elsewhere. */
static const char *beneath(const char *path, const char *directory) {
    while (*(directory += strspn(directory, "/"))) {
        size_t length = strcspn(directory, "/");
        path += strspn(path, "/");
        if (strcspn(path, "/") != length || strncmp(path, directory, length) != 0)
            return NULL;
        path += length;
        directory += length;
    }
    return path;
}

static bool is_in_path(membership own, const char *wanted) {
    const char *mounted = beneath(wanted, MOUNT_POINT);
    if (!mounted)
        return beneath(own.path, wanted);
    /* Version 1 has a directory for each hierarchy, and may have version 2 beside them. */
    const char *name = strchr(own.controllers, '=');
    const char *inner =
        beneath(mounted, *own.controllers ? (name ? name + 1 : own.controllers) : "unified");
    if (inner)
        return beneath(own.path, inner);
    return !*own.controllers && beneath(own.path, mounted);
}

/* Runtimes name the cgroup ID, docker-ID.scope, cri-containerd-ID.scope and so on. The monitor of
 * podman and CRI-O has the ID in its cgroup's name too, but runs outside the container. */
static bool is_named_after(membership own, const char *id) {
    static const char monitor[] = "conmon-";
    const size_t monitor_length = sizeof monitor - 1;
    for (const char *at = own.path; (at = strstr(at, id)); at++) {
        size_t before = (size_t)(at - own.path);
        if (before && strchr("/-:", at[-1]) && strspn(at, HEX_DIGITS) == ID_DIGITS &&
            (before < monitor_length || strncmp(at - monitor_length, monitor, monitor_length) != 0))
            return true;
    }
    return false;
}

bool cgroups_contain(pid_t pid, const char *path) {
    return any_membership(pid, is_in_path, path);
}

bool cgroups_is_container_id(const char *id) {
    size_t digits = strspn(id, HEX_DIGITS);
    return !id[digits] && digits >= SHORT_ID_DIGITS && digits <= ID_DIGITS;
}

bool cgroups_in_container(pid_t pid, const char *id) {
    return any_membership(pid, is_named_after, id);
}
