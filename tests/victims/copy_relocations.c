/* Uses variables of the C library, so the linker copies them into the executable. */
#include "harness.h"

OPAQUE long f(long x) {
    return 0;
}

PROBE(f) {
    optind = 9;
    stdout = stdout;
    errno = 70;
    long result = f((long)stdout);
    return result + errno;
}
