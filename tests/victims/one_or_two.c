/* f returns 1, and g returns 2. */
#include "harness.h"

OPAQUE long f(long x) {
    return 1;
}

OPAQUE long g(long x) {
    return 2;
}

PROBE(f) {
    return f(x);
}
