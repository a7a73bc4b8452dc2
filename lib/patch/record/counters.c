#include "patch/record/counters.h"

#define MAX_COUNTER_BYTES (UINT64_C(64) << 20)

hp_range hp_counter_memory(const hp_record *record) {
    hp_range all = {UINT64_MAX, 0};
    HP_EACH (fact, &record->facts)
        if (fact->kind == HP_FACT_COUNTER)
            all =
                (hp_range){hp_min(all.start, fact->range.start), hp_max(all.end, fact->range.end)};
    return hp_size(all) ? all : (hp_range){0};
}

hp_error *hp_read_counters(const hp_record *record, hp_memory_reader *reader, const void *source,
                           hotpatch_site *rows) {
    HP_SCRATCH(scratch);
    const size_t word = sizeof(uint64_t);
    hp_range memory = hp_counter_memory(record);
    uint8_t *bytes = NULL;
    if (!hp_size(memory))
        return NULL;
    HP_NEW(&scratch, bytes, hp_min(hp_size(memory), MAX_COUNTER_BYTES));
    bool is_sound = hp_size(memory) <= MAX_COUNTER_BYTES &&
                    reader(source, memory.start, bytes, hp_size(memory));
    uint64_t words_left = hp_size(memory) / word; /* forged counters could overlap */
    hotpatch_site *row = rows;
    uint64_t index = 0;
    HP_EACH (fact, &record->facts) {
        if (fact->kind != HP_FACT_COUNTER || !is_sound)
            continue;
        for (; row && index < fact->identity; index++)
            row = row->next;
        is_sound = row && index == fact->identity && fact->shape >= word &&
                   hp_size(fact->range) / fact->shape <= words_left;
        for (hp_range rest = fact->range; is_sound && hp_size(rest) >= word;
             rest.start = hp_span(rest.start, fact->shape).end) {
            row->is_counted = true;
            row->calls += hp_load(bytes + (rest.start - memory.start), word);
            words_left -= words_left > 0;
        }
    }
    return is_sound ? NULL
                    : hp_fail(HOTPATCH_DRIFT, "the counters of %s cannot be read",
                              record->header.name.text);
}

static bool read_process(const void *process, uint64_t address, void *bytes, size_t size) {
    return hp_read_some(process, address, bytes, size) == size;
}

hp_error *hp_read_live_counters(const hp_process *process, const hp_record *record,
                                hotpatch_site *rows) {
    hp_error *error = hp_read_counters(record, read_process, process, rows);
    return error ? hp_first_error(hp_process_check(process), error) : NULL;
}
