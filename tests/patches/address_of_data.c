/* Takes the address of a variable, which without -fPIC must fit in 32 bits. */
#include <hotpatch/patch.h>

extern long program_data;

static long fixed(long x) {
    return (long)&program_data;
}

HOTPATCH_REPLACE("in_program", fixed);
