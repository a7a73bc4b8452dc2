/* Each probe makes ten million calls of one function, and returns the nanoseconds they took. */
#include "harness.h"

#include <time.h>

ASSEMBLY(plain, "lea rax, [rdi + 1]; ret");
ASSEMBLY(by_jump, ".byte 0xe9; .long plain - . - 4");

NOINLINE static long kept(long x) {
    __asm__("");
    return x + 1;
}

static long nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

ASSEMBLY(patched, "lea rax, [rdi + 1]; nop; ret");

NOINLINE static long run(long (*function)(long)) {
    long start = nanoseconds();
    for (long i = 0; i < 10000000;)
        i = function(i);
    return nanoseconds() - start;
}

PROBE(patched) {
    return run(patched);
}

PROBE(by_jump) {
    return run(by_jump);
}

/* gcc keeps this loop's bound in a register that `kept` leaves alone. */
NOINLINE static void count_to(long end) {
    for (long i = 0; i < end;)
        i = kept(i);
}

PROBE(kept) {
    long start = nanoseconds();
    count_to(10000000 + x);
    return nanoseconds() - start;
}
