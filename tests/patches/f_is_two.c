/* Replaces f with a function that returns 2, and can hold its thread. */
#include "harness.h"

#include <hotpatch/patch.h>

static long two(long x) {
    if (x)
        harness_wait();
    return 2;
}

HOTPATCH_REPLACE("f", two);
