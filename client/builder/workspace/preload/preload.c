/* Preloaded into every process of the user's build. That reaches a compiler however it is named:
 * through PATH, $CC, a script, or the absolute path that CMake has stored. */
#include "client/builder/workspace/preload/preload.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A compiler's file is called [TRIPLET-]NAME[-VERSION]. */
static bool is_compiler(const char *file) {
    static const char *const names[] = {"gcc", "g++", "cc", "c++", "clang", "clang++"};
    size_t length = strlen(file);
    while (length && strchr("0123456789.-", file[length - 1]))
        length--;
    const char *dash = memrchr(file, '-', length);
    const char *name = dash ? dash + 1 : file;
    length -= (size_t)(name - file);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strlen(names[i]) == length && strncmp(name, names[i], length) == 0)
            return true;
    return false;
}

/* glibc gives constructors the arguments of main. */
__attribute__((constructor)) static void divert_compiler(int argc, char **argv) {
    static char option[] = AS_COMPILER;
    static char program[PATH_MAX];
    char *builder = getenv(ENV_BUILDER);
    if (!builder || readlink("/proc/self/exe", program, sizeof program - 1) <= 0 ||
        !is_compiler(basename(program)))
        return;
    char **diverted = calloc((size_t)argc + 4, sizeof *diverted);
    if (diverted) {
        diverted[0] = builder;
        diverted[1] = option;
        diverted[2] = program;
        memcpy(diverted + 3, argv, (size_t)argc * sizeof *argv);
        unsetenv("LD_PRELOAD");
        execv(builder, diverted);
    }
    perror(builder);
    _exit(EXIT_FAILURE);
}
