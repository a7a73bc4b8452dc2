/* Wraps `f`, and adds 1 to its result. */
#include <hotpatch/patch.h>

static long (*old)(long);

static long more(long x) {
    return old(x) + 1;
}

HOTPATCH_WRAP("f", more, old);
