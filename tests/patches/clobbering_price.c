/* Replaces the function that PLACE names with one that gives x + 50 and changes every scratch
 * register. */
#include <hotpatch/patch.h>

#ifdef __aarch64__
#include "../patches/clobber_aarch64.h"
#endif

#ifndef PLACE
#define PLACE "price"
#endif

static long fixed(long x) {
#ifdef __aarch64__
    clobber_registers();
#else
    __asm__ volatile(".irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11; mov $-1, %%\\r; .endr;"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; pcmpeqd %%xmm\\n, %%xmm\\n; .endr" ::
                         : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm0", "xmm1",
                           "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7");
#endif
#ifdef __AVX__
    __asm__ volatile("vzeroall");
#endif
    return x + 50;
}

HOTPATCH_REPLACE(PLACE, fixed);
