/* One function for each kind of site, in assembly so that the compiler has no say. */
#include "harness.h"

typedef long (*method)(long);

OPAQUE long one(long x) {
    return x * 0 + 1;
}

OPAQUE long two(long x) {
    return x * 0 + 2;
}

_Alignas(512) long fields[64] = {1, 2, [40] = 3, [41] = 4};
long other_field = 2;
long barrier_hits;

OPAQUE void count_barrier(long x) {
    barrier_hits = snprintf(NULL, 0, "%f", (double)x) > 0;
}

#define RUNS(function)                                                                             \
    PROBE(function) {                                                                              \
        return function(x);                                                                        \
    }

#ifdef __aarch64__
#include "sites_aarch64.h"
#else
#include "sites_x86_64.h"
#endif

volatile int8_t small = 1;
volatile int variable = 1;
volatile long wide = 1;
static const double literal = 1.0;
static const method vtable[] = {two, one};
method volatile callback = one;
struct {
    long volatile class;
    method volatile method;
} cache = {1, one};

#define READ(object) (*(volatile __typeof__(object) *)&(object))
#define GIVES(name, value)                                                                         \
    PROBE(name) {                                                                                  \
        return (long)(value);                                                                      \
    }

/* The class is 1 for `one` and 2 for `two`: 11 or 22, unless the pair is torn. */
OPAQUE long read_cache(long x) {
    long class = cache.class;
    for (int i = 0; i < 50; i++)
        __asm__ volatile("");
    return class * 10 + cache.method(x);
}

// clang-format off
RUNS(one) RUNS(calls) RUNS(calls_import) RUNS(long_jump) RUNS(far_call) RUNS(far_jump)
RUNS(immediate32) RUNS(store) RUNS(add_offset) RUNS(load_global) RUNS(switched) RUNS(group)
RUNS(dispatch) RUNS(read_cache)
GIVES(limit, limit(5000))
GIVES(barrier, barrier(3) + 1000 * barrier_hits)
GIVES(small, small)
GIVES(variable, variable)
GIVES(wide, wide)
GIVES(literal, READ(literal) * 10)
GIVES(vtable, READ(vtable[1])(0))
GIVES(callback, callback(0))
GIVES(assign, variable = (int)x)
GIVES(count, __atomic_add_fetch(&wide, 1, __ATOMIC_RELAXED) > 1000000000000)
    // clang-format on
