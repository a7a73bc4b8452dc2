#include "commit/load.h"

#include "base/debug.h"
#include "commit/hooks.h"
#include "commit/map.h"
#include "patch/record/counters.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static hp_error *map_areas(hp_session *session, const hp_plan *plan, int64_t *result) {
    const hp_header *header = &plan->record->header;
    hp_range writable = {header->region.start, header->address};
    hp_syscalls calls = {0};
    HP_EACH (area, &plan->areas)
        HP_PUSH(session->arena, &calls, hp_map_code_call(area->range));
    HP_PUSH(session->arena, &calls, hp_protect_call(writable, PROT_READ | PROT_WRITE));
    if (hp_patch_needs_calls(plan))
        HP_PUSH(session->arena, &calls, hp_protect_call(plan->stack_guard, PROT_NONE));
    return hp_run_mapping_calls(session, &calls, result);
}

static hp_error *fill(hp_session *session, const hp_plan *plan) {
    static const uint8_t zeros[HP_MIN_PAGE];
    const hp_buffer *data = &plan->data;
    for (size_t at = 0; at < data->size; at += HP_MIN_PAGE) {
        size_t size = hp_min(HP_MIN_PAGE, data->size - at);
        if (memcmp(data->bytes + at, zeros, size) != 0)
            HP_TRY(
                hp_write_verified(&session->process, data->address + at, data->bytes + at, size));
    }
    HP_TRY(hp_wipe(&session->process, hp_span(plan->record->header.workspace.start, 1)));
    HP_EACH (area, &plan->areas) {
        HP_TRY(hp_write_verified(&session->process, area->code.address, area->code.bytes,
                                 area->code.size));
        hp_debug("wrote %zu bytes of new code at %#" PRIx64 ", to which nothing leads yet",
                 area->code.size, area->code.address);
    }
    return NULL;
}

/* Only pages that hold a count are written, so that the others stay unused. */
static hp_error *clear_counters(const hp_process *process, const hp_record *record) {
    static const uint8_t zeros[HP_MIN_PAGE];
    uint8_t found[sizeof zeros];
    for (hp_range rest = hp_counter_memory(record); hp_size(rest); rest.start += sizeof zeros) {
        size_t size = hp_min(sizeof zeros, hp_size(rest));
        HP_TRY(hp_read(process, rest.start, found, size));
        /* A thread that is still in a pad may count meanwhile, so this is not read back. */
        if (memcmp(found, zeros, size) != 0 &&
            pwrite(process->memory, zeros, size, (off_t)rest.start) != (ssize_t)size)
            return hp_fail_errno("cannot clear the patch's counters");
    }
    return NULL;
}

static void strike_off(hp_records *records, const hp_record *record) {
    size_t kept = 0;
    HP_EACH (other, records)
        if (*other != record)
            records->items[kept++] = *other;
    records->count = kept;
}

hp_error *hp_enlist(hp_session *session, const hp_plan *plan) {
    hp_record *record = plan->record;
    hp_records *records = &session->records;
    uint64_t newest = records->count ? records->items[records->count - 1]->header.status.order : 0;
    strike_off(records, plan->reused);
    HP_PUSH(session->arena, records, record);
    record->is_wanted = true;
    memcpy(&record->control, plan->data.bytes, sizeof record->control);
    if (plan->reused) {
        record->header.status = plan->reused->header.status;
        record->control = plan->reused->control;
    }
    record->header.status.order = newest + 1;
    record->header.status.applied_at = time(NULL);
    return hp_session_index_records(session);
}

hp_error *hp_load_patch(hp_session *session, hp_plan *plan) {
    int64_t result = -EEXIST;
    for (int tries = 0; result == -EEXIST && tries < HP_PLACEMENT_TRIES; tries++) {
        if (tries) {
            hp_debug("the process has taken those addresses meanwhile; choosing others");
            strike_off(&session->records, plan->record);
            HP_TRY(hp_reload_mappings(&session->process));
            HP_TRY(hp_plan_place(plan));
            HP_TRY(hp_enlist(session, plan));
        }
        result = 0;
        if (!plan->reused)
            HP_TRY(map_areas(session, plan, &result));
    }
    HP_TRY(hp_mapping_failure(result));
    if (plan->reused)
        hp_debug("reusing the memory of the reverted %s", plan->reused->header.name.text);
    HP_TRY(plan->reused ? clear_counters(&session->process, plan->record) : fill(session, plan));
    return hp_record_write(&session->process, plan->record);
}
