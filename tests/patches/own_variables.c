#include <hotpatch/patch.h>

static volatile double factor = 2;
static volatile long calls;
const int ceiling = 900;
struct {
    short offset;
    float share;
} tuning = {3, 0.5F};
static volatile double rate = 1; /* the program has one too */

static long fixed(long x) {
    static volatile int depth = 4;
    calls++;
    depth++;
    return (long)((double)x * factor * tuning.share * rate) + tuning.offset;
}

HOTPATCH_REPLACE("f", fixed);
