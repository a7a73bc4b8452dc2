/* Two counters: one is static in its function, and one in its file. */
#include "harness.h"

static long served;

OPAQUE long next_ticket(void) {
    static long issued;
    return ++issued;
}

OPAQUE long serve(void) {
    return ++served;
}

PROBE(ticket) {
    return next_ticket();
}

PROBE(serve) {
    return serve();
}
