/* For tests/victims/jni.c. */
#include <hotpatch/patch.h>

static long via(void *jni, void *shop, long x) {
    return 99;
}

HOTPATCH_REPLACE("Java_Shop_viaC", via);
