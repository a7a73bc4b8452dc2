#include <hotpatch/patch.h>
#include <stdlib.h>
#include <unistd.h>

long mark(long x);

static long new_mark(long x) {
    return x * 0 + 2;
}

static long new_work(long order) {
    usleep(order ? 2000 : 20);
    if (mark(order) != 2)
        abort();
    return 2;
}

HOTPATCH_REPLACE("mark", new_mark);
HOTPATCH_REPLACE("work", new_work);
