/* With -mavx2, `total` keeps a 32-byte vector across its call of `between`, which uses none itself.
 * The probe gives 600 plus the price of 10. */
#include "harness.h"

typedef long four __attribute__((vector_size(32)));

NOINLINE static long price(long x) {
    return x + 1;
}

NOINLINE static long between(long x) {
    return price(x) - 1;
}

__attribute__((target("avx2"))) OPAQUE long total(four *in, long x) {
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
