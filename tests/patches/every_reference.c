/* Has calls, tail calls, conditional tail calls, a jump table, constants, data, bss and pointers in
 * data. Its argument chooses among them. */
#include <hotpatch/patch.h>

extern long program_data;
extern volatile long file_static;
long static_helper(long);
static const char *const words[] = {"one", "three", "eleven"};
static long initialised = 7;
static long zeroed[2000];
static long (*volatile through)(long) = static_helper;

static long fixed(long x) {
    switch (x) {
    case 0:
        return program_data + file_static;
    case 1:
        return static_helper(5);
    case 2:
        return (long)strlen(words[initialised % 3]) + initialised++;
    case 3:
        return ++zeroed[1999];
    case 4:
        return through(1) + 1;
    case 5:
        return (long)((double)x * 2.5 + atof("0.5"));
    case 6:
        return snprintf(0, 0, "%s-%ld", words[x - 4], x);
    }
    return -1;
}

HOTPATCH_REPLACE("in_program", fixed);
