/* A library in several versions, and with PROGRAM the program that uses it.
 *
 *   1  the original                      5  3, and a change of a struct
 *   2  fixes tax                         6  1, and a change of a struct and of fee
 *   3  fixes tax again                   7  2, and a free that gives a warning
 *   4  1, with other lines alone        8, 9  count in a new variable
 * 10, 11  add a struct, each with its own layout
 * 12, 13  add one constructor         14  adds another
 * 15  needs libm */
#include "harness.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/mount.h>

long tax(long net);
long fee(void);

#ifndef VERSION
#define VERSION 1
#endif

#ifdef PROGRAM
PROBE(tax) {
    return tax(x);
}

PROBE(fee) {
    return fee();
}

OPAQUE long own(void) {
    return VERSION;
}

PROBE(own) {
    return own();
}

PROBE(linger) {
    harness_wait();
    return own() + VERSION;
}

PROBE(other_tax) {
    long (*other)(long) = NULL;
    *(void **)&other = dlsym(dlopen("other/libtax.so.1", RTLD_NOW), "tax");
    return other(x);
}

PROBE(hide) {
    return unshare(CLONE_NEWNS) || mount("box", "lib", NULL, MS_BIND, NULL);
}

PROBE(confine) {
    return chroot("jail");
}
#else
struct till {
#if VERSION == 5 || VERSION == 6
    long refunds;
#endif
    long total;
    char *name;
};

long openings;

#if VERSION >= 12 && VERSION <= 14
__attribute__((constructor)) static void open_till(void) {
    openings += VERSION == 14 ? 10 : 1;
}
#endif

OPAQUE long tax(long net) {
    return net * (VERSION == 2 || VERSION == 7 ? 2 : VERSION == 3 || VERSION == 5 ? 3 : 1) + 100;
}

#if VERSION == 4
#line 900
#endif
OPAQUE long fee(void) {
#if VERSION == 8 || VERSION == 9
    static long calls;
    return VERSION * 100 + ++calls;
#elif VERSION == 15
    return (long)__builtin_cbrt((double)openings);
#elif VERSION >= 12
    return VERSION * 100 + openings;
#elif VERSION >= 10
    volatile struct receipt { long padding[VERSION], sum; } receipt = {.sum = VERSION * 100};
    return receipt.sum;
#endif
    return VERSION == 6 ? 60 : 10;
}

OPAQUE void till_reset(struct till *till) {
    if (VERSION == 7)
        free(till->name);
    till->name = NULL;
    till->total = 0;
}
#endif
