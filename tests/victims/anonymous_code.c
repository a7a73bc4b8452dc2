/* Generates two functions in anonymous memory, and publishes neither. */
#include "harness.h"

#include <sys/mman.h>

static char *code;

OPAQUE long native(long x) {
    return 3;
}

PROBE(generate) {
    code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x55\xb8\x01\0\0\0\x5d\xc3", 8);
    memcpy(code + 64, "\xb8\x02\0\0\0\xc3", 6);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    return (long)code;
}

PROBE(run) {
    return ((long (*)(void))code)();
}
