/* Reads the variables that victims/copy_relocations.c has set, and sets errno. */
#include <hotpatch/patch.h>

static long fixed(long x) {
    long seen = optind * 1000 + errno * 10 + (x == (long)stdout);
    errno = 20000;
    return seen;
}

HOTPATCH_REPLACE("f", fixed);
