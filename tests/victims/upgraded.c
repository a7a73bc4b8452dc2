/* A program that outlives an upgrade of hotpatch. */
#include "harness.h"

long limit = 7;
long unloads;

OPAQUE long f(long x) {
    return x + 1;
}

PROBE(f) {
    return f(x);
}

PROBE(limit) {
    return limit;
}

PROBE(unloads) {
    return unloads;
}
