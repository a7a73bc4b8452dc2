/* Where a process is among the control groups, of either version. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether it is in this cgroup or beneath it. `path` is as in /proc/PID/cgroup, or is the cgroup's
 * directory under /sys/fs/cgroup. */
bool cgroups_contain(pid_t pid, const char *path);
/* Whether the text is a container's ID in lower-case hex, or 12 digits of its start at least. */
bool cgroups_is_container_id(const char *id);
/* Whether it is in a cgroup that is named after this container, or beneath one. */
bool cgroups_in_container(pid_t pid, const char *id);
