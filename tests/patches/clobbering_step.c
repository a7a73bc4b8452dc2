/* Replaces `step` of victims/counting_callers.c. The same macro chooses its type. */
#include "../patches/clobber.h"

#include <hotpatch/patch.h>

#if defined(STACK_ARGUMENTS)
static long fixed(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    clobber();
    return 2 * (a + b + c + d + e + f + g + h + i);
}

#elif defined(STRUCT_ARGUMENT)
struct big {
    long v[40];
};

static long fixed(struct big b, long i) {
    clobber();
    return 2 * b.v[i];
}

#elif defined(PASSED_RESULT)
static double fixed(double x) {
    clobber();
    return 2 * x;
}

#elif defined(MISALIGNED)
static long fixed(void) {
    clobber();
    return 2 + (uintptr_t)__builtin_frame_address(0) % 16;
}

#else
static long fixed(long x) {
    clobber();
    return x + 2;
}

#endif

HOTPATCH_REPLACE("step", fixed);
