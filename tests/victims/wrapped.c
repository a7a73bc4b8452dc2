/* What the test's own `f`, written in assembly, may lead to. */
#include "harness.h"

long f(long x);

long five = 5;

OPAQUE long add_five(long x) {
    return x + 5;
}

long (*pointer)(long) = add_five;

PROBE(f) {
    long (*volatile call)(long) = f;
    return call(0) * 1000 + call(1);
}
