/* Replaces f with a call of the target's g. */
#include <hotpatch/patch.h>

long g(long);

static long fixed(long x) {
    return g(x) + 100;
}

HOTPATCH_REPLACE("f", fixed);
