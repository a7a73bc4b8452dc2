/* Calls a function that the target lacks by a typing error. */
#include <hotpatch/patch.h>

long othre(long);

static long fixed(long x) {
    return othre(x);
}

HOTPATCH_REPLACE("price", fixed);
