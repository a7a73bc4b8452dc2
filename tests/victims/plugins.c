/* Loads and unloads plug-ins. Plug-in N is ./N/plugin.so, and has `price` and `verbose`. */
#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

static void *plugin;
static int *verbose;

PROBE(open) {
    char path[32];
    (void)snprintf(path, sizeof path, "./%ld/plugin.so", x);
    plugin = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    verbose = plugin ? dlsym(plugin, "verbose") : NULL;
    return (long)verbose;
}

PROBE(address) {
    return (long)verbose;
}

PROBE(close) {
    return dlclose(plugin);
}

PROBE(price) {
    return ((long (*)(long))dlsym(plugin, "price"))(x);
}

/* Sets the plug-in's variable unless x is 0, and returns what lies at its address. */
PROBE(verbose) {
    return x ? (*verbose = (int)x) : *verbose;
}

/* Maps a page of zeros where that variable was. */
PROBE(cover) {
    char *page = (char *)verbose - (uintptr_t)verbose % (uintptr_t)getpagesize();
    return mmap(page, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                -1, 0) == page;
}

OPAQUE long own(long x) {
    return x + 100;
}

OPAQUE long spare(long x) {
    return x + 200;
}

PROBE(own) {
    return own(x);
}

/* A change that names this with --off-stack waits until the test says `release`. */
PROBE(hold) {
    harness_wait();
    return 0;
}

static int is_traced(void) {
    char status[1024] = "";
    int fd = open("/proc/thread-self/status", O_RDONLY);
    ssize_t size = read(fd, status, sizeof status - 1);
    close(fd);
    return size > 0 && !strstr(status, "TracerPid:\t0\n");
}

/* A thread that blocks a change runs on, traced, while the others are held. This one takes that
 * chance to swap the plug-in, once such runs have become long enough. */
PROBE(swap_when_traced) {
    harness_arrive();
    for (int seen = 0; seen < 600;)
        seen += is_traced();
    dlclose(plugin);
    return probe_open(x) != 0;
}
