/* Wraps `price`, and uses a static variable of the program and a function of the C library. */
#include <hotpatch/patch.h>

extern volatile long rate;
static long (*old)(long);

static long fixed(long x) {
    return old(x) + rate * 100 + strtol("1000", 0, 10);
}

HOTPATCH_WRAP("price", fixed, old);
