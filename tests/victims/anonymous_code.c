/* Generates two functions in anonymous memory, and publishes neither. */
#include "harness.h"

#include <sys/mman.h>

#ifdef __aarch64__
static const uint32_t gives_one[] = {0x52800020, 0xd65f03c0};
static const uint32_t gives_two[] = {0xd503201f, 0x52800040, 0xd65f03c0};
#else
static const uint8_t gives_one[] = {0x55, 0xb8, 1, 0, 0, 0, 0x5d, 0xc3};
static const uint8_t gives_two[] = {0xb8, 2, 0, 0, 0, 0xc3};
#endif
static char *code;

OPAQUE long native(long x) {
    return 3;
}

PROBE(generate) {
    code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, gives_one, sizeof gives_one);
    memcpy(code + 64, gives_two, sizeof gives_two);
    __builtin___clear_cache(code, code + 128);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    return (long)code;
}

PROBE(run) {
    return ((long (*)(void))code)();
}
