/* Wraps `price`, adds 100, and changes scratch registers, as any call through a pointer may. */
#include <hotpatch/patch.h>

static long (*old)(long);

static long more(long x) {
    long result = old(x) + 100;
#ifdef __aarch64__
    __asm__ volatile("mov x1, #-1; mov x2, x1; mov x3, x1" ::: "x1", "x2", "x3");
#else
    __asm__ volatile("mov $-1, %%rcx; mov %%rcx, %%rdx; mov %%rcx, %%rsi" ::: "rcx", "rdx", "rsi");
#endif
    return result;
}

HOTPATCH_WRAP("price", more, old);
