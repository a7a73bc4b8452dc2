/* Replaces a generated method, and tells whether its stack is aligned. */
#include <hotpatch/patch.h>
#include <stdint.h>

static long total(long *self) {
    return 500 + *self + (long)((uintptr_t)__builtin_frame_address(0) % 16);
}

HOTPATCH_REPLACE("jit:Cart.total", total);
