/* Calls an IFUNC of its own, and some of the C library's. */
#include "harness.h"

__attribute__((noipa)) static long slow(long x) {
    return 1;
}

__attribute__((noipa)) static long fast(long x) {
    return 2;
}

static void *choose(void) {
    return (long)slow & 1 ? (void *)slow : (void *)fast;
}

long own(long) __attribute__((ifunc("choose")));

PROBE(own) {
    return own(0);
}

/* Two that choose one implementation, as memcpy and memmove do on x86. */
static void *choose_left(void) {
    return (void *)slow;
}

OPAQUE void *choose_right(void) {
    return choose_left();
}

long left(long) __attribute__((ifunc("choose_left")));
long right(long) __attribute__((ifunc("choose_right")));

PROBE(both) {
    return left(0) + right(0);
}

PROBE(span) {
#ifdef __aarch64__
    return (long)memchr("abc", 'x', 3);
#else
    return (long)strpbrk("abc", "x");
#endif
}

PROBE(copy) {
    char a[8] = "a", b[8];
    memcpy(b, a, 2);
    memmove(b, a, 2);
    return b[0];
}
