/* --help and --version. */
#pragma once

#include <stdbool.h>

/* Prints help or the version if the arguments ask for it, and returns whether they did. */
bool help_answer(int argc, char **argv);
const char *help_synopsis(const char *verb);
