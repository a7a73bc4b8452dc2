/* Takes the field that shadow_count.c has attached, or gives -1. */
#include <hotpatch/shadow.h>

static long take(char *object) {
    const long *field = hotpatch_shadow_find(object, 1);
    long value = field ? *field : -1;
    hotpatch_shadow_detach(object, 1);
    return hotpatch_shadow_find(object, 2) ? 99 : value;
}

HOTPATCH_REPLACE("visit", take);
