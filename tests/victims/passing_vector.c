/* `total` keeps a vector, with -mavx2 one of 32 bytes, across its call of `between`, which uses
 * none itself. The probe gives 600 plus the price of 10. */
#include "harness.h"

#ifdef __aarch64__
typedef int four __attribute__((vector_size(16)));
#define KEEPS_VECTOR
#else
typedef long four __attribute__((vector_size(32)));
#define KEEPS_VECTOR __attribute__((target("avx2")))
#endif

NOINLINE static long price(long x) {
    return x + 1;
}

NOINLINE static long between(long x) {
    return price(x) - 1;
}

KEEPS_VECTOR OPAQUE long total(four *in, long x) {
    four kept = *in;
    __asm__ volatile("" : "+x"(kept));
    long first = between(x);
    __asm__ volatile("" : "+x"(kept) : "r"(first));
    return first + 1 + kept[3];
}

PROBE(total) {
    four in = {0, 0, 0, 600};
    return total(&in, 10);
}
