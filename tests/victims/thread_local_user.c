/* Calls thread_local_library.c, which is linked in, or else opened as ./liblocal.so. */
#include "harness.h"

#include <dlfcn.h>

__thread long own;
long total(long a, long b, long c, long d) __attribute__((weak));
long set_locals(long x) __attribute__((weak));

static long (*call_total)(long, long, long, long) = total;
static long (*call_set_locals)(long) = set_locals;

__attribute__((constructor)) static void open_library(void) {
    void *library = call_total ? NULL : dlopen("./liblocal.so", RTLD_NOW);
    if (library) {
        *(void **)&call_total = dlsym(library, "total");
        *(void **)&call_set_locals = dlsym(library, "set_locals");
    }
}

PROBE(total) {
    return call_total(10, 20, 30, 40);
}

PROBE(set_and_total) {
    own = x * 1000;
    call_set_locals(x);
    return call_total(10, 20, 30, 40);
}
