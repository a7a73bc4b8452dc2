/* Looks for its caller's module through a pointer to dl_iterate_phdr that it stored at its start.
 */
#include "harness.h"

#include <link.h>

static __typeof__(dl_iterate_phdr) *volatile iterate;

__attribute__((constructor)) static void keep_lookup(void) {
    iterate = dl_iterate_phdr;
}

static int holds_address(struct dl_phdr_info *module, size_t size, void *address) {
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if ((uintptr_t)address - module->dlpi_addr - module->dlpi_phdr[i].p_vaddr <
            module->dlpi_phdr[i].p_memsz)
            return 1;
    return 0;
}

/* 1 if its caller's code is found. */
long here(long x);
OPAQUE long here(long x) {
    return iterate(holds_address, __builtin_return_address(0)) + x;
}

long f(long x);
OPAQUE long f(long x) {
    return here(x) + 1;
}

PROBE(f) {
    return f(0);
}
