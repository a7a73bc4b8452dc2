/* Each hook appends its digit to the victim's log. */
#include <hotpatch/patch.h>

extern long log_of_hooks;

#define APPENDING(name, digit)                                                                     \
    static int name(void) {                                                                        \
        log_of_hooks = log_of_hooks * 10 + (digit);                                                \
        return 0;                                                                                  \
    }

APPENDING(first, 1)
APPENDING(second, 2)
APPENDING(third, 3)
APPENDING(fourth, 4)

static long two(long x) {
    return 2;
}

HOTPATCH_ON_LOAD(first);
HOTPATCH_ON_LOAD(second);
HOTPATCH_ON_UNLOAD(third);
HOTPATCH_ON_UNLOAD(fourth);
HOTPATCH_REPLACE("f", two);
