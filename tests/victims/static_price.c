/* A static function that reads a static variable. */
#include "harness.h"

static volatile long rate = 3;

__attribute__((noipa)) static long price(long x) {
    if (x == 99)
        harness_wait();
    return x + rate;
}

PROBE(price) {
    return price(x) + 0;
}
