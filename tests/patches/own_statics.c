/* Replaces the functions of victims/tickets.c with copies of their source, statics included. */
#include <hotpatch/patch.h>

static long served;

static long new_ticket(void) {
    static long issued;
    return issued += 10;
}

static long new_serve(void) {
    return served += 10;
}

HOTPATCH_REPLACE("next_ticket", new_ticket);
HOTPATCH_REPLACE("serve", new_serve);
