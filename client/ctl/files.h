/* The files that a command line names. Each returns an exit code, as command_parse does. */
#pragma once

#include "client/ctl/command.h"

/* Adds the file's content to the call. Unless --name was given, the file's stem is the name. */
int files_take_patch(command *parsed, const char *path);
/* Adds the content of the file of --with to the options. */
int files_take_classes(command *parsed, const char *path, json_t *options);
/* The call becomes ListCore, with the file's descriptor. */
int files_take_core(command *parsed, const char *path);
int files_open_debug_files(command *parsed, const json_t *paths);
/* Adds the program of --exe to the call, as an absolute path without symbolic links. */
int files_take_program(command *parsed, const char *path);
