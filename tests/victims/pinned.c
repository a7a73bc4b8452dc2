/* `f` answers 1, and with an argument waits inside. */
#include "harness.h"

long calls; /* for a patch to count in */

OPAQUE long f(long x) {
    if (x)
        harness_wait();
    return 1;
}

OPAQUE long g(long x) {
    return 3;
}

PROBE(f) {
    return f(x);
}

PROBE(g) {
    return g(x);
}

PROBE(calls) {
    return calls;
}

/* The child creates the file "patched" once it sees the fix. */
PROBE(bear) {
    pid_t born = fork();
    while (born == 0 && getppid() != 1 && f(0) == 1)
        usleep(1000);
    if (born == 0 && f(0) == 2 && fopen("patched", "w"))
        pause();
    return born;
}

PROBE(lend) {
    if (vfork() == 0) {
        harness_wait();
        _exit(0);
    }
    return 0;
}
