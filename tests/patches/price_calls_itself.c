/* Replaces `price` with a function that calls it, and so would never return. */
#include <hotpatch/patch.h>

long price(long);

static long more(long x) {
    return price(x) + 1;
}

HOTPATCH_REPLACE("price", more);
