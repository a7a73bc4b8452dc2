/* Adds up the thread-local variables of victims/tls_program.c and its library. */
#include <hotpatch/patch.h>

extern __thread long own, in_library, private_one;

static long fixed(long x) {
    return own + in_library + private_one * 100;
}

HOTPATCH_REPLACE("f", fixed);
