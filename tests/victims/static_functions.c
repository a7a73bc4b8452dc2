/* Static functions and data that every compiler and linker has to keep. */
#include "harness.h"

static volatile long rate = 3;

NOINLINE static long helper(long x) {
    if (x == 99)
        harness_wait();
    return x * rate;
}

NOINLINE static long price(long x) {
    return helper(x) + helper(x + 1) + 1;
}

long (*volatile exported[])(long) = {price, helper};

PROBE(price) {
    return price(x) + (exported[0] == 0);
}
