/* The files that a command line names. Each returns an exit code, as command_parse does. */
#pragma once

#include "client/ctl/command.h"

/* Its content, and its stem as the name unless one was given. */
int files_take_patch(command *parsed, const char *path);
int files_open_debug_files(command *parsed, const json_t *paths);
/* The program for --exe, by the name that the kernel knows it by. */
int files_take_program(command *parsed, const char *path);
