/* Replaces `price` with a function that reads a variable of the program. */
#include <hotpatch/patch.h>

extern int vat_percent;

static long fixed(long net) {
    return net * 2 + vat_percent;
}

HOTPATCH_REPLACE("price", fixed);
