/* Half-open address ranges, and sets of them. */
#pragma once

#include "base/arena.h"

typedef struct {
    uint64_t start, end;
} hp_range;

typedef HP_VECTOR(hp_range) hp_ranges;

static inline uint64_t hp_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t hp_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline int hp_compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static inline uint64_t hp_align_down(uint64_t value, uint64_t alignment) {
    return value & ~(alignment - 1);
}

static inline uint64_t hp_align_up(uint64_t value, uint64_t alignment) {
    return hp_align_down(value + alignment - 1, alignment);
}

/* Saturates instead of wrapping. */
static inline hp_range hp_span(uint64_t start, uint64_t size) {
    return (hp_range){start, size > UINT64_MAX - start ? UINT64_MAX : start + size};
}

static inline uint64_t hp_size(hp_range range) {
    return range.end > range.start ? range.end - range.start : 0;
}

static inline bool hp_contains(hp_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

static inline bool hp_covers(hp_range outer, hp_range inner) {
    return inner.start >= outer.start && inner.end <= outer.end && inner.start <= inner.end;
}

static inline hp_range hp_intersect(hp_range a, hp_range b) {
    return (hp_range){hp_max(a.start, b.start), hp_min(a.end, b.end)};
}

static inline bool hp_overlap(hp_range a, hp_range b) {
    return hp_size(hp_intersect(a, b)) > 0;
}

/* These two serve any array whose items begin with their start address. */
int hp_compare_starts(const void *a, const void *b);
/* How many items of a sorted array start at or before the address. */
size_t hp_rank(const void *items, size_t count, size_t size, uint64_t address);
#define HP_RANK(vector, address)                                                                   \
    ((vector)->items ? hp_rank((vector)->items, (vector)->count,                                   \
                               sizeof(__typeof__(*(vector)->items)), address)                      \
                     : 0)

/* Sorts the set and joins what overlaps. Needed before hp_ranges_contain. */
void hp_ranges_merge(hp_ranges *set);
bool hp_ranges_contain(const hp_ranges *set, uint64_t address);
