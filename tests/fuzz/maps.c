/* The text of /proc/PID/maps, and the search for room among its mappings. */
#include "arch/arch.h"
#include "process/process.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    hp_mappings mappings;
    uint64_t start = 0;
    if (!hp_succeeded(hp_parse_mappings(
            &arena, memcpy(hp_allocate(&arena, size + 1, 1), bytes, size), &mappings)) ||
        !mappings.count)
        return 0;
    uint64_t near = mappings.items[mappings.count / 2].range.start;
    if (!hp_find_room(&mappings, &(hp_ranges){0}, hp_reach(near), near, 3 * hp_page_size(), &start))
        return 0;
    REQUIRE(start % hp_page_size() == 0 &&
            hp_covers(hp_reach(near), hp_span(start, 3 * hp_page_size())));
    HP_EACH (mapping, &mappings)
        REQUIRE(!hp_overlap(mapping->range, hp_span(start, 3 * hp_page_size())));
    return 0;
}
