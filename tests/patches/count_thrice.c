/* Uses a count that several files define. */
#include <hotpatch/patch.h>

extern long count;

static long fixed(void) {
    return count * 3;
}

HOTPATCH_REPLACE("c", fixed);
