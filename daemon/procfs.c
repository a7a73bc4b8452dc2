#include "daemon/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool procfs_is_same_file(pid_t pid, const char *entry, const char *rest, const char *ours) {
    char path[PATH_MAX + 32];
    struct stat one;
    struct stat other;
    snprintf(path, sizeof path, "/proc/%d/%s%s", pid, entry, rest);
    return stat(path, &one) == 0 && stat(ours, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool procfs_program_path(pid_t pid, char path[static PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = 0;
    return length > 0;
}

pid_t procfs_live_thread(pid_t pid) {
    char path[PATH_MAX];
    if (procfs_program_path(pid, path))
        return pid;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    for (const struct dirent *task = NULL; tasks && (task = readdir(tasks));)
        pid = (pid_t)strtol(task->d_name, NULL, 10);
    if (tasks)
        closedir(tasks);
    return pid;
}
