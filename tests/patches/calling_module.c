/* Replaces `answer` in an interposing library. It finds the next `answer`, and a plug-in that only
 * that library's search path leads to. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <hotpatch/patch.h>

static long fixed(void) {
    long (*next)(void);
    *(void **)&next = dlsym(RTLD_NEXT, "answer");
    return (next ? next() : 0) + (dlopen("libplugin.so", RTLD_NOW) ? 100 : 0);
}

HOTPATCH_REPLACE("libshim.so:answer", fixed);
