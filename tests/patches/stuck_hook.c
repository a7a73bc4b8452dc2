/* A load hook that never returns. */
#include <hotpatch/patch.h>

#include <unistd.h>

static long fixed(long x) {
    return 2;
}
HOTPATCH_REPLACE("f", fixed);

static int load(void) {
    return pause();
}
HOTPATCH_ON_LOAD(load);
