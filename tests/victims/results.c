/* Functions with each kind of result. */
#include "harness.h"

typedef struct {
    long first, second, third;
} triple;

static volatile long one = 1;

OPAQUE long whole(void) {
    return one + 100;
}

OPAQUE double real(void) {
    return (double)one + 100;
}

OPAQUE triple several(void) {
    return (triple){one, one, one};
}

OPAQUE __int128 wide(void) {
    return one + 100;
}

PROBE(whole) {
    return whole();
}

PROBE(others) {
    return (long)real() + several().third + (long)wide();
}
