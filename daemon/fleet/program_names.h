/* The names by which an operator may know the program of a process. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum {
    PROGRAM_MAX_COMMAND = 15 /* the kernel cuts a longer one short */
};

typedef struct {
    pid_t pid;
    char path[PATH_MAX];                   /* of its executable, without symbolic links */
    char command[PROGRAM_MAX_COMMAND + 1]; /* empty if it must not count */
} program_names;

/* False if the process is gone. */
bool program_names_read(pid_t pid, program_names *names);
/* The pattern is a glob for a name, a path or a folder. This may ask a file system. */
bool program_names_match(const program_names *names, const char *pattern);
