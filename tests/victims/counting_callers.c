/* Callers that count on the registers and the stack alignment of `step`. A macro chooses one. The
 * probe gives 1000, and 2000 with patches/clobbering_step.c, unless a value is lost. */
#include "harness.h"

#if defined(DOUBLES)
NOINLINE static long step(long x) {
    return x + 1;
}

OPAQUE long run(double a, double b, double c) {
    double sum = 0;
    for (long i = 0; i < 1000; i++)
        sum += (step(i) - i) * a + b * i - c * i;
    return sum;
}

PROBE(run) {
    return run(1, 3, 3);
}

#elif defined(VECTORS)
typedef long four __attribute__((vector_size(32)));

NOINLINE static long step(long x) {
    return x + 1;
}

OPAQUE long run(four *in) {
    four sum = {0}, weight = *in;
    for (long i = 0; i < 1000; i++) {
        long s = step(i) - i;
        sum += weight & (four){s, s, s, s};
    }
    return sum[3] + sum[2] - sum[1];
}

PROBE(run) {
    four in = {3, 3, 3, 3};
    return run(&in);
}

#elif defined(STACK_ARGUMENTS)
NOINLINE static long step(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    return a + b + c + d + e + f + g + h + i;
}

long (*volatile pointer)(long, long, long, long, long, long, long, long, long) = step;

OPAQUE long run(long n, double one) {
    double sum = 0;
    for (long i = 0; i < n; i++)
        sum += step(i, -i, i, -i, i, -i, i, 1 - n, n - i) * one;
    return sum;
}

PROBE(run) {
    return run(999, 1) + pointer(0, 0, 0, 0, 0, 0, 0, 0, 1);
}

#elif defined(STRUCT_ARGUMENT)
struct big {
    long v[40];
};

NOINLINE static long step(struct big b, long i) {
    return b.v[i];
}

OPAQUE long run(struct big *b, long n, double one) {
    double sum = 0;
    for (long i = 0; i < n; i++)
        sum += step(*b, 39 - (i & 1)) * one;
    return sum;
}

PROBE(run) {
    struct big b = {.v[38] = 1, .v[39] = 1};
    return run(&b, 1000, 1);
}

#elif defined(INDIRECT)
/* `run` reaches `step` through a function that calls and one that jumps. */
NOINLINE static long step(long x) {
    return x + 1;
}

NOINLINE static long jumps(long x) {
    return step(x ^ 1);
}

NOINLINE static long calls(long x) {
    return jumps(x) - (x ^ 1);
}

OPAQUE long run(long a, long b, long c, long d, long e) {
    long sum = 0;
    for (long i = 0; i < a; i++)
        sum += calls(i) + (b ^ c) + (d - e) * i;
    return sum;
}

PROBE(run) {
    return run(1000, 5, 5, 7, 7);
}

#elif defined(PASSED_RESULT)
/* The result passes through the old function untouched, and must not be restored. */
volatile long calls;

NOINLINE static double step(double x) {
    calls++;
    return x;
}

OPAQUE long run(double one, double zero) {
    double sum = 0;
    for (long i = 0; i < 1000; i++)
        sum += step(one) + zero;
    return sum;
}

PROBE(run) {
    return run(1, 0);
}

#elif defined(MISALIGNED)
/* gcc does not align the stack for a leaf. */
static long step(void) {
    return 1;
}

static long middle(long x) {
    return step() * x;
}

PROBE(run) {
    return middle(1000);
}

#else
NOINLINE static long step(long x) {
    return x + 1;
}

OPAQUE long run(long a, long b, long c, long d, long e) {
    long sum = 0;
    for (long i = 0; i < a; i++)
        sum += step(i) - i + (b ^ c) + (d - e) * i;
    return sum;
}

PROBE(run) {
    return run(1000, 5, 5, 7, 7);
}

#endif

#ifdef WITH_OTHER
#include "../patches/clobber.h"

OPAQUE long other(long x) {
    clobber();
    return x + 2;
}
#endif
