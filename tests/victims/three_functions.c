/* Three functions, of which f and h can hold a thread. */
#include "harness.h"

OPAQUE long f(long x) {
    if (x)
        harness_wait();
    return 9;
}

OPAQUE long g(long x) {
    return 9;
}

OPAQUE long h(long x) {
    if (x)
        harness_wait();
    return 9;
}

PROBE(f) {
    return f(x);
}

PROBE(g) {
    return g(x);
}

PROBE(h) {
    return h(x);
}

PROBE(all) {
    return f(0) * 100 + g(0) * 10 + h(0);
}
