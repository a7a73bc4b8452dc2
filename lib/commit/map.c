#include "commit/map.h"

#include "base/debug.h"
#include "commit/commit.h"
#include "trace/seccomp.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

hp_syscall hp_map_code_call(hp_range range) {
    hp_debug("mapping %" PRIu64 " KiB at %#" PRIx64, hp_size(range) >> 10, range.start);
    return (hp_syscall){SYS_mmap,
                        {range.start, hp_size(range), PROT_READ | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0}};
}

hp_syscall hp_protect_call(hp_range range, int protection) {
    return (hp_syscall){SYS_mprotect, {range.start, hp_size(range), (uint64_t)protection}};
}

static hp_error *find_stub_slot(hp_session *session, uint64_t *slot) {
    hp_ranges spare = {0};
    hp_ranges stale = {0};
    HP_TRY(hp_spare_code(&session->program, &spare));
    HP_TRY(hp_find_stub_slots(&session->process, &spare, slot, &stale));
    if (!*slot && stale.count) {
        HP_TRY(hp_attempt_until_done(session, HP_SWEEPING));
        HP_TRY(hp_find_stub_slots(&session->process, &spare, slot, &stale));
    }
    return *slot ? NULL : hp_refuse("the process has no spare executable bytes for the first stub");
}

hp_error *hp_run_mapping_calls(hp_session *session, const hp_syscalls *calls, int64_t *result) {
    uint64_t slot = 0;
    hp_thread thread;
    *result = 0;
    HP_TRY(find_stub_slot(session, &slot));
    /* This write has the kernel copy the slot's page now, and not while a thread is held. */
    HP_TRY(hp_wipe(&session->process, hp_span(slot, 1)));
    for (size_t done = 0, count = 0; done < calls->count && *result == 0; done += count) {
        HP_TRY(hp_session_borrow(session, session->deadline, &thread));
        /* A thread that has work to do gets back to it between the calls. */
        count = thread.was_running ? 1 : calls->count - done;
        /* The filter is asked about all calls, so that refusing the last leaves no mapping. */
        hp_error *error = hp_seccomp_allows(&session->process, &thread, calls->items, calls->count);
        if (!error)
            error = hp_run_syscalls(&session->process, &thread, slot, calls->items + done, count,
                                    result);
        hp_session_give_back(session, &thread);
        HP_TRY(error);
    }
    return NULL;
}

hp_error *hp_mapping_failure(int64_t result) {
    const char *cause = "";
    if (result == 0)
        return NULL;
    if (result == -EEXIST)
        return hp_fail(HOTPATCH_BUSY, "the process kept taking the addresses chosen for the patch");
    if (result == -ENOMEM)
        cause = "; it has reached RLIMIT_AS, RLIMIT_DATA or vm.max_map_count, or memory is short";
    else if (result == -EAGAIN)
        cause = "; it locks all its memory, and has reached RLIMIT_MEMLOCK";
    else if (result == -EACCES)
        cause = "; a security module forbids it executable memory, as SELinux does without execmem";
    return hp_refuse("the process cannot map memory for the patch: %s%s", strerror((int)-result),
                     cause);
}

hp_error *hp_map_table_and_code(hp_session *session, hp_range window, uint64_t near,
                                uint64_t table_size, uint64_t code_size, uint64_t *code) {
    int64_t result = -EEXIST;
    hp_ranges taken = {0};
    HP_TRY(hp_planned_memory(session->arena, &session->records, &taken));
    HP_TRY(hp_add_modules_with_holes(&session->program, &taken));
    for (int tries = 0; result == -EEXIST && tries < HP_PLACEMENT_TRIES; tries++) {
        uint64_t start = 0;
        if (tries)
            HP_TRY(hp_reload_mappings(&session->process));
        if (!hp_find_room(&session->process.mappings, &taken, window, near, table_size + code_size,
                          &start))
            return hp_refuse("the process has no free address space within reach of its unwinder");
        hp_syscall calls[] = {hp_map_code_call(hp_span(start, table_size + code_size)),
                              hp_protect_call(hp_span(start, table_size), PROT_READ)};
        HP_TRY(hp_run_mapping_calls(session, &(hp_syscalls){calls, HP_COUNT(calls), 0}, &result));
        *code = start + table_size;
    }
    return hp_mapping_failure(result);
}
