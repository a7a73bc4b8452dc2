/* What a runtime publishes: a perf map, or an object for debuggers. */
#include "elf/jit_object.h"
#include "program/generated.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    hp_publications all = {0};
    hp_jit_symbols symbols = {0};
    size_t bad_lines = 0;
    char *copy = hp_allocate(&arena, size + 1, 1);
    if (!copy)
        return 0;
    memcpy(copy, bytes, size);
    if (!hp_succeeded(hp_jit_object_read(&arena, copy, size, &symbols)) &&
        hp_succeeded(hp_parse_perf_map(&arena, copy, &all, &bad_lines)))
        hp_ignore(hp_drop_overwritten(&all));
    return 0;
}
