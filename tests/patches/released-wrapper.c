/* For tests/victims/upgraded.c. It uses only the macros of release 0.1.0. */
#include <hotpatch/patch.h>

extern long unloads;
static long (*original)(long);

static long plus_ten(long x) {
    return original(x) + 10;
}

static void count_unload(void) {
    unloads++;
}

HOTPATCH_WRAP("f", plus_ten, original);
HOTPATCH_ON_UNLOAD(count_unload);
