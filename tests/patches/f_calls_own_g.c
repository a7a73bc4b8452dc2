/* Replaces f with a call of the patch's own g. */
#include "harness.h"

#include <hotpatch/patch.h>

OPAQUE long g(long x) {
    return 1;
}

static long fixed(long x) {
    return g(x) + 100;
}

HOTPATCH_REPLACE("f", fixed);

HOTPATCH_REPLACE("g", g);
