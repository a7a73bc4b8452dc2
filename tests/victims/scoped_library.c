/* A library with exported and static names, for patches to bind to. */
#include "harness.h"

long library_data = 500;
static volatile long hidden_count = 60;

NOINLINE static long hidden(long x) {
    return x + hidden_count;
}

OPAQUE long in_library(long x) {
    return hidden(x) + 1;
}
