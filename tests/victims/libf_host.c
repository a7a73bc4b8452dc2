/* Opens, calls and closes libf.so on request. */
#include "harness.h"

#include <dlfcn.h>

static void *library;

PROBE(open) {
    return (library = dlopen("./libf.so", RTLD_NOW)) != NULL;
}

PROBE(close) {
    return dlclose(library);
}

PROBE(f) {
    return ((long (*)(long))dlsym(library, "f"))(x);
}
