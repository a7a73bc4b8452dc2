/* Variables of many types. `tenths N` answers ten times the Nth value in the probe's list. */
#include "harness.h"

typedef double money;

double rate = 5;
float ratio = 5;
long double precise = 5;
const volatile money fee = 5;
double grid[2][3] = {{5, 5, 5}, {5, 5, 5}};
_Complex float wave = 5;
int count = 5;
#ifndef __aarch64__
__float128 quad = 5;
#elif !defined(__clang__)
_Float128 quad = 5;
#endif
long total;
unsigned mask;
_Bool is_open;
const char *message = "hello";
const int limit = 10;

struct {
    short id;
    short level;
    float share;
    struct {
        char tag;
        money limits[3];
    } inner;
} config = {5, 5, 5, {5, {5, 5, 5}}};

union {
    double real;
    long whole;
} either = {5};

PROBE(tenths) {
    const long double values[] = {rate,         ratio,        precise,
                                  fee,          grid[1][2],   __imag__ wave,
                                  config.level, config.share, config.inner.limits[1],
                                  count,        either.real};
    return (long)(values[x] * 10);
}

PROBE(sum) {
    long sum = 0;
    for (long i = 0; i <= 10; i++)
        sum += probe_tenths(i);
    return sum;
}

PROBE(mask) {
    return mask;
}

static int workers = 4;

PROBE(workers) {
    if (x)
        workers = 16;
    return workers;
}
