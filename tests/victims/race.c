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

/* Even sites are entries that return 1, odd ones calls of such a function. All else traps. */
PROBE(generate) {
    const size_t size = (size_t)64 << 20;
    area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *far = area + size - 0x7f7f7f;
    memset(area, 0xcc, (size_t)(SITES + 2) * 2 * PAGE);
    put_constant(area, 1);
    put_constant(far, 2);
    for (long i = 0; i < SITES; i++) {
        uint8_t *site = site_at(i);
        put_constant(site, i % 2 ? (int32_t)(area - site - 5) : 1);
        site[0] = i % 2 ? 0xe8 : 0xb8;
    }
    mprotect(area, size, PROT_READ | PROT_EXEC);
    return (long)far;
}

PROBE(count) {
    return SITES;
}

PROBE(choose) {
    uint8_t *site = site_at(x);
    function chosen = NULL;
    memcpy(&chosen, &site, sizeof chosen);
    current = chosen;
    return (long)site;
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
