/* total calls tax, and no copy of tax is inlined here. */
#include "harness.h"

OPAQUE long tax(long net) {
    return net / 10 + 1000;
}

OPAQUE long total(long net) {
    return net + tax(net);
}

PROBE(total) {
    return total(x);
}
