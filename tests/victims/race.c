/* Generates call sites and function entries at every alignment, across cache lines and pages, and
 * runs one of them on another processor than the threads that could be borrowed. */
#include "harness.h"

#include <sched.h>
#include <sys/mman.h>

enum {
    PAGE = 4096,
    FIRST_OFFSET = 52,
    OFFSETS = 16,
    STRADDLERS = 7,
    SITES = 2 * (OFFSETS + STRADDLERS)
};

typedef long (*function)(void);

static uint8_t *area;
static function volatile current;

#ifdef __aarch64__
#define FILLER 0

/* Instructions are aligned, so these lie in each word of a cache line, and on both sides of a
 * page's end. */
static uint8_t *site_at(long index) {
    long place = index / 2;
    uint8_t *page = area + (index + 1) * 2 * PAGE;
    return place < OFFSETS ? page + FIRST_OFFSET + 4 * place
                           : page + PAGE + 8 - 4 * (place - OFFSETS);
}

static void put_constant(uint8_t *at, int32_t value) {
    const uint32_t words[] = {0xd503201f, 0x52800000 | (uint32_t)value << 5, 0xd65f03c0};
    memcpy(at, words, sizeof words); /* nop; mov w0, #value; ret */
}

/* A thread enters one instruction before the call, to keep its return address. */
static void put_call(uint8_t *at) {
    const uint32_t words[] = {0xf81f0ffe, 0x94000000 | ((uint32_t)(area - at) >> 2 & 0x3ffffff),
                              0xf84107fe, 0xd65f03c0};
    memcpy(at - 4, words, sizeof words);
}

static uint8_t *start_of(long index) {
    return site_at(index) - index % 2 * 4;
}

#else
#define FILLER 0xcc

static uint8_t *site_at(long index) {
    long place = index / 2;
    uint8_t *page = area + (index + 1) * 2 * PAGE;
    return place < OFFSETS ? page + FIRST_OFFSET + place : page + PAGE - 2 - (place - OFFSETS);
}

static void put_constant(uint8_t *at, int32_t value) {
    at[0] = 0xb8;
    memcpy(at + 1, &value, sizeof value);
    at[5] = 0xc3;
}

static void put_call(uint8_t *at) {
    put_constant(at, (int32_t)(area - at - 5));
    at[0] = 0xe8;
}

static uint8_t *start_of(long index) {
    return site_at(index);
}
#endif

/* Even sites are entries that return 1, odd ones calls of such a function. All else traps. */
PROBE(generate) {
    const size_t size = (size_t)64 << 20;
    area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *far = area + size - (FILLER ? 0x7f7f7f : 0x7f7f7c);
    memset(area, FILLER, (size_t)(SITES + 2) * 2 * PAGE);
    put_constant(area, 1);
    put_constant(far, 2);
    for (long i = 0; i < SITES; i++) {
        if (i % 2)
            put_call(site_at(i));
        else
            put_constant(site_at(i), 1);
    }
    mprotect(area, size, PROT_READ | PROT_EXEC);
    return (long)far;
}

PROBE(count) {
    return SITES;
}

PROBE(choose) {
    uint8_t *start = start_of(x);
    function chosen = NULL;
    memcpy(&chosen, &start, sizeof chosen);
    current = chosen;
    return (long)site_at(x);
}

/* Binds the calling thread to the xth processor that it may use. */
PROBE(pin) {
    static cpu_set_t allowed;
    cpu_set_t one;
    if (CPU_COUNT(&allowed) == 0)
        sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && x-- == 0)
            CPU_SET(cpu, &one);
    return sched_setaffinity(0, sizeof one, &one);
}

PROBE(run) {
    return current();
}
