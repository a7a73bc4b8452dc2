/* A thread can wait in f for as long as the test likes, and the process can call exec meanwhile. */
#include "harness.h"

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

PROBE(exec) {
    puts("");
    fflush(stdout);
    return execl("/bin/cat", "cat", (char *)0);
}
