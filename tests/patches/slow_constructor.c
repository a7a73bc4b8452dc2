/* Its constructor waits for the file "go-on". `f` tells how often it has run. */
#include <hotpatch/patch.h>
#include <unistd.h>

static volatile long runs;

__attribute__((constructor)) static void construct(void) {
    runs++;
    while (access("go-on", F_OK) != 0)
        usleep(10000);
}

static long count_runs(long x) {
    return 100 + runs;
}

HOTPATCH_REPLACE("f", count_runs);
