/* A cache of compiled victims, libraries and patches, in build/cache/. All tests, runners and
 * build folders share it. */
#pragma once

#include "tests/support/support.h"

/* Runs `COMMAND -o OUTPUT`, or copies what the same inputs gave before. Either way OUTPUT is a new
 * file with an inode of its own. The command is one call of a C or C++ compiler. Debug information
 * gives /proc/self/cwd as the compilation directory, so that it is the same in every test. */
#define compile(output, ...) compile_at(__FILE__, __LINE__, output, format(__VA_ARGS__))
void compile_at(const char *file, int line, const char *output, const char *command);
