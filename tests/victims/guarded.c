/* Its probes make the process undumpable, or withdraw its permission to be traced. */
#include "harness.h"

#include <sys/prctl.h>

OPAQUE long f(long x) {
    if (x)
        harness_wait();
    return 1;
}

OPAQUE long g(long x) {
    return 2;
}

PROBE(f) {
    return f(x);
}

PROBE(hide) {
    return prctl(PR_SET_DUMPABLE, 0);
}

PROBE(shut) {
    return prctl(PR_SET_PTRACER, 0);
}
