/* Wraps `price`, adds 100, and changes scratch registers, as any call through a pointer may. */
#include <hotpatch/patch.h>

static long (*old)(long);

static long more(long x) {
    long result = old(x) + 100;
    __asm__ volatile("mov $-1, %%rcx; mov %%rcx, %%rdx; mov %%rcx, %%rsi" ::: "rcx", "rdx", "rsi");
    return result;
}

HOTPATCH_WRAP("price", more, old);
