/* Replaces price() with one that is bound to the target's rate. */
#include <hotpatch/patch.h>

extern long rate;

static long fixed(long x) {
    return x * rate;
}

HOTPATCH_REPLACE("price", fixed);
