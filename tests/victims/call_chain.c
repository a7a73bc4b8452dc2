/* gcc -O2 lets `total` keep its arguments in scratch registers across each call of a price
 * function, because it sees which registers they use. Each probe gives 640 plus the price of 10. */
#include "harness.h"

NOINLINE static long price(long x) {
    return x + 1;
}

NOINLINE static long second_price(long x) {
    return x + 2;
}

NOINLINE static long third_price(long x) {
    return x + 3;
}

/* It changes some of the registers that `total` uses, so a call that is sent here gets a thunk. */
NOINLINE static long wider_price(long x) {
#ifdef __aarch64__
    __asm__ volatile("mov x1, #-1; mov x2, x1" ::: "x1", "x2");
#else
    __asm__ volatile("mov $-1, %%rsi" ::: "rsi");
#endif
    return x + 4;
}

/* In a section of its own, so that its jump is a long one, which can reach a thunk. */
__attribute__((section(".text.apart"))) NOINLINE static long jumps_to_price(long x) {
    return price(x ^ 1);
}

long (*volatile prices[])(long) = {second_price, third_price, wider_price};

OPAQUE long total(long a, long b, long c, long d) {
    long first = price(a);
    return first + b * c + d;
}

OPAQUE long total_by_jump(long a, long b, long c, long d) {
    long first = jumps_to_price(a);
    return first + b * c + d;
}

PROBE(total) {
    return total(10, 20, 30, 40);
}

PROBE(total_by_jump) {
    return total_by_jump(11, 20, 30, 40);
}
