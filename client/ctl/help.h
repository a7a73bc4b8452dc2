/* --help and --version. */
#pragma once

#include <stdbool.h>

/* Prints what the arguments ask for, if they do. */
bool help_answer(int argc, char **argv);
const char *help_synopsis(const char *verb);
