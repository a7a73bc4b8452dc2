/* What compilers and distributions call the architectures that hotpatch supports. */
#pragma once

#include "arch/arch.h"

/* False in a hotpatch-build that makes patches for another architecture than it runs on. */
#ifdef HP_FOR_AARCH64
#define HP_PLANS_FOR_HOST false
#else
#define HP_PLANS_FOR_HOST true
#endif

typedef struct {
    unsigned machine;
    const char *folder;  /* in lib/arch/; the name of its hotpatch-build ends with this */
    const char *triplet; /* the prefix of its cross tools, and its folder for libraries */
    const char *debian;
} hp_toolchain;

/* Each is NULL for any other architecture. */
const hp_toolchain *hp_toolchain_of(unsigned machine);
const hp_toolchain *hp_toolchain_of_debian(const char *name);
