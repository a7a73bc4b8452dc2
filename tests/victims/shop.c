/* A shop with a price, a discount and a tax rate. It can drop the page that holds `price`. */
#include "harness.h"

#include <sys/mman.h>

int vat_percent = 20;

OPAQUE long price(long net) {
    return net + vat_percent;
}

OPAQUE long discount(long net) {
    return net - 1;
}

OPAQUE long flat_price(long net) {
    return 7;
}

PROBE(price) {
    return price(x);
}

PROBE(both) {
    return price(100) * 1000 + discount(100);
}

PROBE(drop_page) {
    uintptr_t page = (uintptr_t)getpagesize();
    return madvise((void *)((uintptr_t)price & -page), page, MADV_DONTNEED);
}
