/* A load hook that ends the process, in the way that END says. */
#include <hotpatch/patch.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef END
#define END abort()
#endif

static long fixed(long x) {
    return 2;
}
HOTPATCH_REPLACE("f", fixed);

__attribute__((unused)) static int descend(volatile const char *above) {
    volatile char frame[256] = {*above};
    return *above ? 0 : descend(frame) + frame[0];
}

static int load(void) {
    END;
    return 0;
}
HOTPATCH_ON_LOAD(load);
