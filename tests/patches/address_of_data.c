/* Takes the address of a variable, which without -fPIC must fit in 32 bits. */
#include <hotpatch/patch.h>

extern long program_data;

static long fixed(long x) {
#ifdef __aarch64__
    __asm__("ldr %w0, =program_data" : "=r"(x));
    return x;
#else
    return (long)&program_data;
#endif
}

HOTPATCH_REPLACE("in_program", fixed);
