/* Replaces total with code that has its own inlined version of tax. With REPLACES_TAX, that version
 * has another name, and replaces tax too. */
#include <hotpatch/patch.h>

#ifdef REPLACES_TAX
#define tax new_tax
#endif

__attribute__((always_inline)) static inline long tax(long net) {
    return net / 5;
}

static long new_total(long net) {
    return net + tax(net);
}

HOTPATCH_REPLACE("total", new_total);
#ifdef REPLACES_TAX
HOTPATCH_REPLACE("tax", new_tax);
#endif
