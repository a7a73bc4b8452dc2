/* Counts the visits to each object in a shadow field. */
#include <hotpatch/shadow.h>

static long count(char *object) {
    return ++*(long *)hotpatch_shadow_attach(object, 1, sizeof(long));
}

HOTPATCH_REPLACE("visit", count);
