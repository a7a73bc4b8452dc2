/* x0 holds both the first argument and the result. `note` and `same` leave it alone, so only their
 * types tell whether a caller wants the old value back, or the new function's. */
#include "harness.h"

NOINLINE static void note(long x) {
    __asm__ volatile("" ::"r"(x));
}

NOINLINE static long same(long x) {
    __asm__ volatile("" : "+r"(x));
    return x;
}

OPAQUE long keeps(long x) {
    note(x);
    return x + 1;
}

OPAQUE long takes(long x) {
    return same(x) + 1;
}

PROBE(both) {
    return keeps(1) * 100 + takes(1);
}
