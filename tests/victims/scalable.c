/* Keeps values in the parts of registers that only SVE has, which a system call discards.
 * Not linted: it compiles only for aarch64. */
#include "harness.h"

#include <arm_sve.h>

volatile char is_released;

OPAQUE long f(long x) {
    return 1;
}

OPAQUE long two(long x) {
    return 2;
}

PROBE(f) {
    return f(x);
}

/* Spins until it is released, and gives the number of lanes that have lost their value. */
PROBE(hold) {
    puts("");
    fflush(stdout);
    svint64_t lanes = svdup_s64(7);
    while (!is_released)
        __asm__ volatile("" : "+w"(lanes));
    return (long)svcntp_b64(svptrue_b64(), svcmpne(svptrue_b64(), lanes, 7));
}

/* Threads are nearly always in these. Each gives -1 if its arguments have not arrived whole. */
#define SUM(name, result)                                                                          \
    OPAQUE long name(svbool_t all, svint64_t ones) {                                               \
        long sum = svaddv(all, ones);                                                              \
        for (int i = 0; i < 20000; i++)                                                            \
            __asm__ volatile("");                                                                  \
        return sum == (long)svcntd() ? (result) : -1;                                              \
    }
SUM(sum, 1)
SUM(other_sum, 2)

PROBE(sum) {
    return sum(svptrue_b64(), svdup_s64(1));
}
