/* Calls getpagesize itself, and through a library. */
#include "harness.h"

long in_library(long);

OPAQUE int two(void) {
    return 2;
}

PROBE(own) {
    return getpagesize() + 0;
}

PROBE(library) {
    return in_library(0);
}
