/* The calls that a patch has counted. Each site's count is spread over words in different cache
 * lines, so that threads do not contend for one. */
#pragma once

#include "patch/record/record.h"

/* Reads all of these bytes from a process or a core file, or returns false. */
typedef bool hp_memory_reader(const void *source, uint64_t address, void *bytes, size_t size);

/* The memory of all of the record's counters. Empty if it has none. */
hp_range hp_counter_memory(const hp_record *record);
/* `rows` has one for each of the record's sites. Those that are counted get their calls. */
hp_error *hp_read_counters(const hp_record *record, hp_memory_reader *reader, const void *source,
                           hotpatch_site *rows);
hp_error *hp_read_live_counters(const hp_process *process, const hp_record *record,
                                hotpatch_site *rows);
