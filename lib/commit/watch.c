#include "commit/watch.h"

#include "commit/layers.h"
#include "patch/record/dependencies.h"
#include "patch/record/occupants.h"

#include <string.h>

hp_error *hp_recheck_libraries(hp_session *session) {
    const hp_dependency *lost = NULL;
    HP_EACH (record, &session->records)
        if ((*record)->is_on || hp_is_involved(*record))
            HP_TRY(hp_recheck_dependencies(&session->program, *record, &lost));
    return lost ? hp_session_index_records(session) : NULL;
}

hp_error *hp_require_libraries(const hp_session *session) {
    HP_EACH (record, &session->records)
        HP_EACH (dependency, &(*record)->dependencies)
            if (dependency->is_lost && (*record)->is_wanted && !(*record)->is_on)
                return hp_module_changed(dependency->path.text);
    return NULL;
}

/* The moves were computed before the stop, so any loss since then makes them void. */
static hp_error *identify_libraries(hp_session *session) {
    const hp_dependency *lost = NULL;
    HP_EACH (record, &session->records)
        if (hp_is_involved(*record))
            HP_TRY(hp_recheck_dependencies(&session->program, *record, &lost));
    if (lost)
        return hp_module_changed(lost->path.text);
    HP_EACH (record, &session->records)
        if ((*record)->is_wanted && !(*record)->is_on)
            HP_TRY(hp_write_cookies(&session->process, *record));
    return NULL;
}

/* An apply concerns all the generated code that the patch lies in or leads to. A revert concerns
 * only the code in which it still has a site to restore. */
static bool is_concerned(const hp_record *record, const hp_fact *fact) {
    if (record->is_on == record->is_wanted || !hp_is_occupant(fact))
        return false;
    HP_EACH (site, &record->sites)
        if (hp_contains(fact->range, site->address) && !(site->flags & HP_SITE_EVICTED))
            return true;
    return record->is_wanted;
}

static size_t count_evicted(const hp_record *record) {
    size_t count = 0;
    HP_EACH (site, &record->sites)
        count += (site->flags & HP_SITE_EVICTED) != 0;
    return count;
}

static hp_error *check_again(hp_session *session) {
    hp_program *program = &session->program;
    hp_forget_generated_code(program);
    HP_EACH (entry, &session->records) {
        hp_record *record = *entry;
        size_t evicted = count_evicted(record);
        if (record->is_on == record->is_wanted)
            continue;
        HP_EACH (fact, &record->facts) {
            const char *fate =
                record->is_wanted && hp_is_occupant(fact) ? hp_occupant_fate(program, fact) : NULL;
            if (fate)
                return hp_fail(HOTPATCH_BUSY,
                               HP_JIT_PREFIX "%s changed during the command (%s); run it again",
                               fact->value.text, fate);
        }
        hp_mark_evicted(program, record);
        if (count_evicted(record) != evicted)
            return hp_fail(
                HOTPATCH_BUSY,
                "the runtime changed the code that %s is in during the command; run it again",
                record->header.name.text);
    }
    return NULL;
}

hp_error *hp_watch_begin(hp_session *session, hp_arena *arena, hp_watch *watch) {
    HP_EACH (record, &session->records) {
        HP_EACH (fact, &(*record)->facts) {
            hp_watched copy = {fact->range, NULL};
            if (!is_concerned(*record, fact))
                continue;
            copy.range.end = hp_min(copy.range.end, copy.range.start + HOTPATCH_MAX_PATCH_SIZE);
            HP_NEW(arena, copy.bytes, hp_size(copy.range));
            HP_PUSH(arena, watch, copy);
        }
    }
    if (!watch->count)
        return NULL;
    /* With the records indexed, hp_read_original hides our own writes from the comparison. */
    HP_TRY(hp_session_index_records(session));
    HP_EACH (copy, watch)
        hp_ignore(hp_read_original(&session->program, copy->range.start, copy->bytes,
                                   hp_size(copy->range)));
    return check_again(session);
}

hp_error *hp_watch_check(hp_session *session, const hp_watch *watch) {
    HP_TRY(identify_libraries(session));
    HP_EACH (copy, watch) {
        HP_SCRATCH(scratch);
        uint8_t *now = NULL;
        HP_NEW(&scratch, now, hp_size(copy->range));
        if (!hp_succeeded(hp_read_original(&session->program, copy->range.start, now,
                                           hp_size(copy->range))) ||
            memcmp(now, copy->bytes, hp_size(copy->range)) != 0)
            return check_again(session);
    }
    return NULL;
}
