/* One replacement that is entered directly, and one whose caller's registers must be saved. */
#include <hotpatch/patch.h>

static long next(long x) {
    return x + 1;
}

static long clobbering(long x) {
    __asm__ volatile("xor %%ecx, %%ecx; xor %%edx, %%edx; xor %%esi, %%esi" ::
                         : "rcx", "rdx", "rsi");
    return x + 1;
}

HOTPATCH_REPLACE("patched", next);
HOTPATCH_REPLACE("kept", clobbering);
