/* Replaces f with a function that holds its thread. */
#include "harness.h"

#include <hotpatch/patch.h>

static long fixed(long x) {
    harness_wait();
    return 1;
}

HOTPATCH_REPLACE("g", fixed);
