/* Replaces a function in the program and one in a library, and reads data of both. */
#include <hotpatch/patch.h>

extern long program_data, library_data;
extern volatile long hidden_count;

static long first(long x) {
    return program_data + library_data;
}

static long second(long x) {
    return program_data - library_data + hidden_count;
}

HOTPATCH_REPLACE("in_program", first);
HOTPATCH_REPLACE("libshop.so:in_library", second);
