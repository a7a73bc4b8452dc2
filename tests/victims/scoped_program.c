/* A program with global and static names, which calls scoped_library.c. */
#include "harness.h"

long in_library(long);
long program_data = 1000;
static volatile long file_static = 30;

__attribute__((noipa)) static long static_helper(long x) {
    return x + file_static;
}

OPAQUE long in_program(long x) {
    return static_helper(x) + 1;
}

PROBE(program) {
    return in_program(x);
}

PROBE(library) {
    return in_library(x);
}
