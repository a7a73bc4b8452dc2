/* Replaces two functions of victims/shop.c. */
#include <hotpatch/patch.h>

static long one(long x) {
    return 1;
}

static long two(long x) {
    return 2;
}

HOTPATCH_REPLACE("price", one);
HOTPATCH_REPLACE("discount", two);
