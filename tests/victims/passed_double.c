/* `step` returns its argument untouched, in a register that `run` could also be keeping. */
#include "harness.h"

NOINLINE static double step(double x) {
    __asm__ volatile("");
    return x;
}

OPAQUE long run(double one, double zero) {
    return (long)(step(one) + zero);
}

PROBE(run) {
    return run(1, 0);
}
