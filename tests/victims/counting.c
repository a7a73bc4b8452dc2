/* Counts for ever, so that a test can see whether a thread has run. */
#include "harness.h"

static volatile long count;

OPAQUE long count_up(long x) {
    harness_arrive();
    for (;;)
        count++;
}

OPAQUE long two(long x) {
    return 2;
}

PROBE(count) {
    return count_up(0);
}
