#include "arch/toolchains.h"

#include <string.h>

static const hp_toolchain toolchains[] = {
    {EM_X86_64, "x86_64", "x86_64-linux-gnu", "amd64"},
    {EM_AARCH64, "aarch64", "aarch64-linux-gnu", "arm64"},
};

const hp_toolchain *hp_toolchain_of(unsigned machine) {
    for (size_t i = 0; i < HP_COUNT(toolchains); i++)
        if (toolchains[i].machine == machine)
            return &toolchains[i];
    return NULL;
}

const hp_toolchain *hp_toolchain_of_debian(const char *name) {
    for (size_t i = 0; i < HP_COUNT(toolchains); i++)
        if (strcmp(toolchains[i].debian, name) == 0)
            return &toolchains[i];
    return NULL;
}
