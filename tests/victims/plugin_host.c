/* A C program with no unwinder, until it loads a plug-in that throws through its function f. */
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

static long (*plugin_run)(long (*)(long (*)(void)));

OPAQUE long f(long (*call)(void)) {
    return call() + 1000;
}

PROBE(load) {
    void *plugin =
        x ? dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW) : dlopen("./plugin.so", RTLD_NOW);
    *(void **)&plugin_run = plugin ? dlsym(plugin, "run") : NULL;
    return plugin_run != NULL;
}

PROBE(run) {
    return plugin_run(f);
}

static long depth(void) {
    void *frames[64];
    return backtrace(frames, 64);
}

PROBE(depth) {
    return f(depth) + 1;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *context) {
    long *order = context;
    *order = *order * 2 + (strcmp(library->dlpi_name, "hotpatch-code") == 0);
    return *order == 3 ? 7 : 0;
}

/* A bit for each library, set for hotpatch's; then the result of the iteration. */
PROBE(libraries) {
    long order = 0;
    int result = dl_iterate_phdr(note_library, &order);
    return order * 10 + result;
}
