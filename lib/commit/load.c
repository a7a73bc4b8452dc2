#include "commit/load.h"

#include "base/clock.h"
#include "commit/commit.h"
#include "trace/seccomp.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    PLACEMENT_TRIES = 16
};

static hp_error *find_slot(hp_session *session, uint64_t *slot) {
    hp_ranges spare = {0};
    hp_ranges stale = {0};
    HP_TRY(hp_spare_code(&session->program, &spare));
    HP_TRY(hp_survey_slots(&session->process, &spare, slot, &stale));
    if (!*slot && stale.count) {
        HP_TRY(hp_attempt_until_done(session, HP_SWEEPING));
        HP_TRY(hp_survey_slots(&session->process, &spare, slot, &stale));
    }
    return *slot ? NULL : hp_refuse("the process has no spare executable bytes for the first stub");
}

/* All of it starts out read-execute, since a process under MDWE may lose that right but never gain
 * it. The calls may run after our death, so they must not replace anything. */
static hp_error *map_areas(hp_session *session, const hp_plan *plan, int64_t *result) {
    const hp_header *header = &plan->record->header;
    HP_VECTOR(hp_syscall) calls = {0};
    HP_EACH (area, &plan->areas)
        HP_PUSH(session->arena, &calls,
                (hp_syscall){SYS_mmap,
                             {area->range.start, hp_size(area->range), PROT_READ | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0}});
    HP_PUSH(session->arena, &calls,
            (hp_syscall){SYS_mprotect,
                         {header->region.start, header->address - header->region.start,
                          PROT_READ | PROT_WRITE}});
    uint64_t slot = 0;
    hp_thread thread;
    HP_TRY(find_slot(session, &slot));
    HP_TRY(hp_wipe(&session->process, hp_span(slot, 1))); /* has its page copied before any stop */
    for (size_t done = 0, count = 0; done < calls.count && *result == 0; done += count) {
        HP_TRY(hp_session_borrow(session, NULL, session->deadline, &thread));
        /* A thread that has work to do gets back to it between the calls. */
        count = thread.was_running ? 1 : calls.count - done;
        /* All of them, so that a refusal of the last leaves no mapping from the first. */
        hp_error *error = hp_seccomp_allows(&session->process, &thread, calls.items, calls.count);
        if (!error)
            error = hp_run_syscalls(&session->process, &thread, slot, calls.items + done, count,
                                    result);
        hp_session_give_back(session, &thread);
        HP_TRY(error);
    }
    return NULL;
}

static hp_error *fill(hp_session *session, const hp_plan *plan) {
    static const uint8_t zeros[HP_PAGE];
    const hp_buffer *data = &plan->data;
    for (size_t at = 0; at < data->size; at += HP_PAGE) {
        size_t size = hp_min(HP_PAGE, data->size - at);
        if (memcmp(data->bytes + at, zeros, size) != 0)
            HP_TRY(
                hp_write_verified(&session->process, data->address + at, data->bytes + at, size));
    }
    HP_TRY(hp_wipe(&session->process, hp_span(plan->record->header.workspace.start, 1)));
    HP_EACH (area, &plan->areas)
        HP_TRY(hp_write_verified(&session->process, area->code.address, area->code.bytes,
                                 area->code.size));
    return NULL;
}

hp_error *hp_enlist(hp_session *session, const hp_plan *plan) {
    hp_record *record = plan->record;
    hp_records *records = &session->records;
    uint64_t newest = records->count ? records->items[records->count - 1]->header.status.order : 0;
    size_t kept = 0;
    HP_EACH (other, records)
        if (*other != plan->reused)
            records->items[kept++] = *other;
    records->count = kept;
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
    for (int tries = 0; result == -EEXIST && tries < PLACEMENT_TRIES; tries++) {
        if (tries) {
            session->records.count--;
            HP_TRY(hp_reload_mappings(&session->process));
            HP_TRY(hp_plan_place(plan));
            HP_TRY(hp_enlist(session, plan));
        }
        result = 0;
        if (!plan->reused)
            HP_TRY(map_areas(session, plan, &result));
    }
    if (result != 0)
        return hp_fail(result == -ENOMEM || result == -EEXIST ? HOTPATCH_FAILED : HOTPATCH_REFUSED,
                       "the process cannot map memory for the patch: %s", strerror((int)-result));
    if (!plan->reused)
        HP_TRY(fill(session, plan));
    return hp_record_write(&session->process, plan->record);
}
