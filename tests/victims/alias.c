/* A function with two names. */
#include "harness.h"

OPAQUE long first(long x) {
    return 1;
}

long second(long) __attribute__((alias("first")));

PROBE(both) {
    return first(x) * 10 + second(x);
}
