#include <hotpatch/patch.h>

extern int vat_percent; /* the running program's own variable */

static int price_fixed(int net) {
    return net + net * vat_percent / 100;
}

HOTPATCH_REPLACE("price", price_fixed);
