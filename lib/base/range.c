#include "base/range.h"

int hp_compare_starts(const void *a, const void *b) {
    return hp_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

size_t hp_rank(const void *items, size_t count, size_t size, uint64_t address) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (hp_compare_starts((const char *)items + middle * size, &address) <= 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

void hp_ranges_merge(hp_ranges *set) {
    HP_SORT(set, hp_compare_starts);
    size_t kept = 0;
    HP_EACH (range, set) {
        if (kept && range->start <= set->items[kept - 1].end)
            set->items[kept - 1].end = hp_max(set->items[kept - 1].end, range->end);
        else if (hp_size(*range))
            set->items[kept++] = *range;
    }
    set->count = kept;
}

bool hp_ranges_contain(const hp_ranges *set, uint64_t address) {
    size_t rank = HP_RANK(set, address);
    return rank && hp_contains(set->items[rank - 1], address);
}
