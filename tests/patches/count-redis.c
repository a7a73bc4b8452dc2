/* Counts each request. A benchmark defines RUN, to get a different patch for each run. */
#include <hotpatch/patch.h>

#ifndef RUN
#define RUN 0
#endif

static void (*original)(void *client);
static long calls = RUN;

static void counted(void *client) {
    calls++;
    original(client);
}

HOTPATCH_WRAP("incrCommand", counted, original);
