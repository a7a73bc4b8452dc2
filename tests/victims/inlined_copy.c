/* `caller` has an inlined copy of `f`, and a pointer leads to the function itself. */
#include "harness.h"

volatile long sink;

long f(long x) {
    return x * sink + 1;
}

long (*volatile pointer)(long) = f;

OPAQUE long caller(long x) {
    return f(x) + 10;
}

PROBE(both) {
    return caller(x) * 100 + pointer(x);
}
