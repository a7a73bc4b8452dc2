/* Calls both versions of the f in two_versions.c. */
#include "harness.h"

long f(void), first(void);

__asm__(".symver first, f@V1");

PROBE(all) {
    return f() + first();
}
