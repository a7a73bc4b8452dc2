/* Opens, calls and closes ./plugin.so. */
#include "harness.h"

#include <dlfcn.h>

static void *plugin;

PROBE(open) {
    return (plugin = dlopen("./plugin.so", RTLD_NOW)) != 0;
}

PROBE(close) {
    return dlclose(plugin);
}

PROBE(price) {
    return ((long (*)(long))dlsym(plugin, "price"))(x);
}
