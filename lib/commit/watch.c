#include "commit/watch.h"

#include "patch/record/occupants.h"

#include <string.h>

/* Of a patch that leaves, only code in which we still mean to write. */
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
    /* Our own gates are not the runtime's doing. */
    HP_TRY(hp_session_index_records(session));
    HP_EACH (copy, watch)
        hp_ignore(hp_read_original(&session->program, copy->range.start, copy->bytes,
                                   hp_size(copy->range)));
    return check_again(session);
}

hp_error *hp_watch_check(hp_session *session, const hp_watch *watch) {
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
