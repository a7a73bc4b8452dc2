/* Two functions that compile alike. */
#include "harness.h"

NOINLINE long is_admin(long x) {
    return x * 77 + 1;
}

NOINLINE long is_guest(long x) {
    return x * 77 + 1;
}

PROBE(both) {
    return is_admin(x) * 10 + is_guest(x);
}
