/* Uses the static count of the replaced function's own file. */
#include <hotpatch/patch.h>

extern long count;

static long fixed(void) {
    return count * 2;
}

HOTPATCH_REPLACE("b.c:parse", fixed);
