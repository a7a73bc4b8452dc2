/* Goes on with the counter of next_ticket, which the macro ISSUED names. */
#include <hotpatch/patch.h>

#ifndef ISSUED
#define ISSUED "issued.0"
#endif

extern long issued;
HOTPATCH_BIND(issued, ISSUED);

static long calls;

static long new_ticket(void) {
    calls++;
    return issued += calls * 10;
}

HOTPATCH_REPLACE("next_ticket", new_ticket);
