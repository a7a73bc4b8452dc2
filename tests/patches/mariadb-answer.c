/* MariaDB prints every INT column with this function. The wrapper changes one number, to a
 * different one for each RUN of a benchmark. */
#include <hotpatch/patch.h>

#ifndef RUN
#define RUN 0
#endif

static char *(*original)(long value, char *text, int radix);

static char *print_integer(long value, char *text, int radix) {
    return original(value == 1001 ? 1010 + RUN : value, text, radix);
}

HOTPATCH_WRAP("int10_to_str", print_integer, original);
