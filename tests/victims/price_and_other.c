/* A function, and another to redirect it to. */
#include "harness.h"

OPAQUE long price(long x) {
    return x + 1;
}

OPAQUE long other(long x) {
    return x + 2;
}

PROBE(price) {
    return price(x);
}
