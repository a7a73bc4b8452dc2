/* gcc splits a cold piece off `f`, in which a thread can be made to wait. */
#include "harness.h"

__attribute__((cold)) OPAQUE void rarely(void) {
    harness_wait();
}

OPAQUE long other(long x) {
    return x;
}

OPAQUE long f(long x) {
    if (x == 99) {
        rarely();
        x = other(x + 3);
    }
    return other(x) + 1;
}

PROBE(f) {
    return f(x) + 0;
}
