/* Replaces generated code, and is bound to a generated variable. */
#include <hotpatch/patch.h>

extern long rate;

HOTPATCH_BIND(rate, "jit:rate");

static long price(long net) {
    return net - rate;
}

HOTPATCH_REPLACE("jit:price", price);
