/* For blocking.c. A call that saw only one of the two replacements would give 114 or 222. */
#include <hotpatch/patch.h>

long inner(long);

static long new_inner(long x) {
    return x + 2;
}
HOTPATCH_REPLACE("inner", new_inner);

static long new_outer(long x) {
    return inner(20) + inner(200);
}
HOTPATCH_REPLACE("outer", new_outer);
