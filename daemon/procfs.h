/* What /proc tells of a process without opening it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Whether /proc/PID/ENTRY, followed by `rest`, is the file that we know as `ours`. */
bool procfs_is_same_file(pid_t pid, const char *entry, const char *rest, const char *ours);
/* False for a process that is gone, or whose main thread is. */
bool procfs_program_path(pid_t pid, char path[static PATH_MAX]);
/* The main thread, or another once that has exited. */
pid_t procfs_live_thread(pid_t pid);
