/* Makes `f` give -1 where ALLERGIC is set. A shell or a template would expand its name. */
#include <hotpatch/patch.h>

HOTPATCH_INFO("it's {{ 1 + 1 }} $HOME; touch ran", "");

static long fixed(long x) {
    return getenv("ALLERGIC") ? -1 : 2;
}

HOTPATCH_REPLACE("f", fixed);
