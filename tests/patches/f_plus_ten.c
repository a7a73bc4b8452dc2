/* Wraps `f`, and adds 10 to its result. */
#include <hotpatch/patch.h>

static long (*old)(long);

static long wrapper(long x) {
    return old(x) + 10;
}

HOTPATCH_WRAP("f", wrapper, old);
