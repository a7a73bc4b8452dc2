/* Opens a target's files. The target controls its own file system, so nothing there is trusted. */
#include "process/process.h"

#include "base/kernel.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Opening a FIFO or a device can block or have effects; an O_PATH descriptor does neither. */
static int reopen_if_regular(int path_fd, uint64_t inode) {
    struct stat status;
    int fd = -1;
    if (path_fd < 0)
        return -1;
    if (fstat(path_fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (inode == 0 || status.st_ino == inode)) {
        char name[32];
        (void)snprintf(name, sizeof name, "/proc/self/fd/%d", path_fd);
        fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    close(path_fd);
    return fd;
}

static int locate_beneath(int directory, const char *path) {
    return hp_openat2(directory, path, O_PATH | O_CLOEXEC,
                      HP_RESOLVE_IN_ROOT | HP_RESOLVE_NO_MAGICLINKS);
}

static int locate_in_root(const hp_process *process, const char *path) {
    int root = openat(process->directory, "root", O_PATH | O_CLOEXEC);
    if (root < 0)
        return -1;
    int fd = locate_beneath(root, path);
    close(root);
    return fd;
}

int hp_open_directory_in_root(const hp_process *process, const char *path) {
    char name[64];
    (void)snprintf(name, sizeof name, "%s/.", path);
    return locate_in_root(process, name);
}

/* With AT_FDCWD the path is the host's. */
int hp_open_beneath(const hp_process *process, int directory, const char *path) {
    const hotpatch_owner *owner = process->owner;
    int group = owner ? setfsgid(owner->group) : 0;
    int user = owner ? setfsuid(owner->user) : 0;
    int fd = reopen_if_regular(directory == AT_FDCWD ? open(path, O_PATH | O_CLOEXEC)
                                                     : locate_beneath(directory, path),
                               0);
    if (owner) {
        setfsuid((uid_t)user);
        setfsgid((gid_t)group);
    }
    return fd;
}

/* `top` is a directory within /proc/PID. */
static int open_from(const hp_process *process, const char *top, const char *path) {
    int directory = openat(process->directory, top, O_PATH | O_CLOEXEC);
    if (directory < 0)
        return -1;
    int fd = hp_open_beneath(process, directory, path);
    close(directory);
    return fd;
}

int hp_open_in_root(const hp_process *process, const char *path) {
    return open_from(process, "root", path);
}

int hp_open_on_host(const hp_process *process, const char *path) {
    return hp_open_beneath(process, AT_FDCWD, path);
}

int hp_open_as_shown(const hp_process *process, const char *path) {
    char root[PATH_MAX];
    const char *inside = hp_path_in_root(process, path);
    const char *top = "root";
    ssize_t length = readlinkat(process->directory, "root", root, sizeof root);
    for (ssize_t i = 0; inside == path && length > 1 && i < length; i++)
        top = root[i] == '/' ? hp_format(process->arena, "%s/..", top) : top;
    return open_from(process, top, inside);
}

const char *hp_path_in_root(const hp_process *process, const char *path) {
    char root[PATH_MAX];
    ssize_t length = readlinkat(process->directory, "root", root, sizeof root);
    return length > 1 && strncmp(path, root, (size_t)length) == 0 && path[length] == '/'
               ? path + length
               : path;
}

int hp_open_mapped_file(const hp_process *process, const hp_mapping *mapping, bool *certain) {
    char name[64];
    (void)snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->range.start,
                   mapping->range.end);
    /* This finds the file even if it was deleted or replaced, but only root may use it. */
    int fd = reopen_if_regular(openat(process->directory, name, O_PATH | O_CLOEXEC), 0);
    *certain = fd >= 0;
    if (fd < 0)
        fd = reopen_if_regular(openat(process->directory, "exe", O_PATH | O_CLOEXEC),
                               mapping->inode);
    if (fd < 0)
        fd = reopen_if_regular(locate_in_root(process, hp_path_in_root(process, mapping->path)),
                               mapping->inode);
    return fd;
}

bool hp_is_remote_file(const hp_process *process, const hp_mapping *mapping) {
    /* As statfs names them: FUSE, NFS, CIFS, SMB2, 9p, Ceph, AFS and Lustre. */
    static const uint32_t remote_types[] = {0x65735546, 0x6969,     0xff534d42, 0xfe534d42,
                                            0x01021997, 0x00c36400, 0x6b414653, 0x0bd00bd0};
    bool certain = false;
    int fd = mapping->inode && !mapping->device_major
                 ? hp_open_mapped_file(process, mapping, &certain)
                 : -1;
    if (fd < 0)
        return false;
    struct statfs file_system;
    bool is_remote = fstatfs(fd, &file_system) != 0;
    close(fd);
    for (size_t i = 0; i < HP_COUNT(remote_types) && !is_remote; i++)
        is_remote = (uint32_t)file_system.f_type == remote_types[i];
    return is_remote;
}
