/* Sets a strictly aligned thread-local variable, and those of tls_library.c. */
#include "harness.h"

__thread char filler[13] = "x";
__thread long own __attribute__((aligned(64)));
void set_library(long);

OPAQUE long f(long x) {
    return filler[0] == 0;
}

PROBE(f) {
    own = x;
    set_library(x * 10);
    return f(0);
}
