/* Each probe waits until a function has been patched, and gives the time at which it was. */
#include "harness.h"

#include <dlfcn.h>
#include <time.h>

OPAQUE long f(long x) {
    return 1;
}

static long await_patch(long (*function)(long)) {
    struct timespec now;
    while (function(0) != 2)
        usleep(100);
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

PROBE(own) {
    return await_patch(f);
}

PROBE(load) {
    return await_patch(dlsym(dlopen("./libf.so", RTLD_NOW), "f"));
}
