/* Changes every scratch register, and needs an aligned stack. */
#pragma once

#include <stdio.h>

#ifdef __aarch64__
#include "clobber_aarch64.h"
#endif

static inline void clobber(void) {
    char text[64];
    snprintf(text, sizeof text, "%f %s", 1.5, "x");
#ifdef __aarch64__
    clobber_registers();
#else
    __asm__ volatile(".irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11; mov $-1, %%\\r; .endr;"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15;"
                     "pcmpeqd %%xmm\\n, %%xmm\\n; .endr" ::
                         : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm0", "xmm1",
                           "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
                           "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#endif
#ifdef __AVX__
    __asm__ volatile("vzeroall");
#endif
}
