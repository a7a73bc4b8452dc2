#include "commit/report.h"

#include "commit/admission.h"
#include "commit/covering.h"
#include "commit/outline.h"
#include "patch/record/counters.h"
#include "patch/record/dependencies.h"
#include "patch/record/occupants.h"
#include "patch/sites/show.h"
#include "program/resolve.h"

#include <string.h>

enum {
    MAX_CODE_DIFFERENCES = 16
};

hp_error *hp_report_changes(hp_session *session, const hp_transition *transition, bool stopped) {
    HP_REUSE_CODE(&session->program);
    hotpatch_site **tail = &session->report.sites;
    HP_EACH (change, &transition->changes) {
        const hp_write *write = &change->write;
        hp_sequence sequence = hp_sequence_for(write);
        if (stopped && sequence == HP_SPINLOCK_JUMP && !hp_straddles_pages(write))
            sequence = HP_STOPPED_WRITE;
        hotpatch_site *site = NULL;
        HP_NEW(session->arena, site, 1);
        *site = hp_outline_site(change->site);
        site->sequence = hp_sequence_name(sequence);
        site->before = hp_show_site(&session->program, change->site, write->before);
        site->after = hp_show_site(&session->program, change->site, write->after);
        site->before_bytes = hp_hex(session->arena, write->before, write->size, " ");
        site->after_bytes = hp_hex(session->arena, write->after, write->size, " ");
        *tail = site;
        tail = &site->next;
    }
    return NULL;
}

static hp_error *add_difference(hp_session *session, hotpatch_difference ***tail, const char *place,
                                uint64_t address, const uint8_t *expected, const uint8_t *found,
                                size_t size) {
    hotpatch_difference *difference = NULL;
    HP_NEW(session->arena, difference, 1);
    *difference =
        (hotpatch_difference){NULL, place, address, hp_hex(session->arena, expected, size, " "),
                              found ? hp_hex(session->arena, found, size, " ") : "nothing"};
    **tail = difference;
    *tail = &difference->next;
    return NULL;
}

static hp_error *compare_code(hp_session *session, const hp_sealed *sealed,
                              hotpatch_difference ***tail) {
    HP_SCRATCH(scratch);
    const uint8_t *expected = sealed->copy.bytes;
    uint8_t *found = NULL;
    size_t size = hp_size(sealed->range);
    HP_NEW(&scratch, found, size);
    if (hp_read_some(&session->process, sealed->range.start, found, size) != size) {
        HP_TRY(hp_process_check(&session->process));
        return add_difference(session, tail, "the patch's code", sealed->range.start, expected,
                              NULL, 1);
    }
    for (size_t at = 0, count = 0; at < size && count < MAX_CODE_DIFFERENCES; at++) {
        size_t run = 0;
        while (at + run < size && run < HP_SITE_MAX && found[at + run] != expected[at + run])
            run++;
        if (run == 0)
            continue;
        uint64_t address = sealed->range.start + at;
        HP_TRY(add_difference(session, tail, hp_describe(&session->program, address), address,
                              expected + at, found + at, run));
        at += run - 1;
        count++;
    }
    return NULL;
}

/* A site holds the bytes of the newest patch on it, so only that patch's are compared. */
static bool is_on_top(const hp_layers *layers, const hp_site *site) {
    for (size_t i = HP_RANK(layers, site->address); i > 0; i--)
        if (layers->items[i - 1].record->is_on)
            return layers->items[i - 1].site == site;
    return false;
}

static const char *fate_of(hp_program *program, const hp_record *record, const hp_fact *fact,
                           uint64_t *address) {
    const hp_generated *later =
        fact->kind == HP_FACT_METHOD ? hp_later_copy(program, record, fact) : NULL;
    *address = later ? later->range.start : fact->range.start;
    if (later)
        return "moved or recompiled: this copy is not patched";
    return hp_is_occupant(fact) ? hp_occupant_fate(program, fact) : NULL;
}

static hp_error *compare_generated(hp_session *session, const hp_record *record,
                                   hotpatch_difference ***tail) {
    uint64_t last = 0;
    if (hp_has_occupants(record) && !session->program.decoder) {
        HP_TRY(hp_session_load_modules(session));
        HP_TRY(hp_session_index_records(session));
    }
    HP_EACH (fact, &record->facts) {
        uint64_t address = 0;
        const char *fate = fate_of(&session->program, record, fact, &address);
        if (!fate || address == last)
            continue;
        last = address;
        HP_NEW(session->arena, **tail, 1);
        ***tail = (hotpatch_difference){
            NULL, hp_format(session->arena, HP_JIT_PREFIX "%s", fact->value.text), address,
            fact->kind == HP_FACT_DESTINATION ? "the code that the patch leads to"
                                              : "the patched code",
            fate};
        *tail = &(**tail)->next;
    }
    return NULL;
}

/* Libraries that held sites need no line of their own: each of those sites gets one. */
static hp_error *compare_libraries(hp_session *session, const hp_record *record,
                                   hotpatch_difference ***tail) {
    HP_EACH (dependency, &record->dependencies) {
        if (!dependency->is_lost || dependency->roles == HP_HOLDS_SITE)
            continue;
        HP_NEW(session->arena, **tail, 1);
        ***tail = (hotpatch_difference){NULL, dependency->path.text, dependency->range.start,
                                        dependency->roles & HP_HOLDS_DESTINATION
                                            ? "the library that the patch leads to"
                                            : "a library that the patch is bound to",
                                        "unloaded or replaced"};
        *tail = &(**tail)->next;
    }
    return NULL;
}

/* An edit of a patch's variable has no effect once that patch is reverted. */
static hp_error *compare_owners(hp_session *session, const hp_record *record,
                                hotpatch_difference ***tail, bool *has_lost_owner) {
    HP_EACH (owner, &session->records) {
        for (size_t i = 0; !(*owner)->is_on && i < record->sites.count; i++) {
            const hp_site *site = &record->sites.items[i];
            if (!hp_contains((*owner)->header.region, site->address))
                continue;
            HP_NEW(session->arena, **tail, 1);
            ***tail = (hotpatch_difference){
                NULL, site->place.text, site->address,
                hp_format(session->arena, "a variable of %s", (*owner)->header.name.text),
                "that patch is reverted"};
            *tail = &(**tail)->next;
            *has_lost_owner = true;
        }
    }
    return NULL;
}

static hp_error *check_hidden(hp_session *session, const hp_record *record, hotpatch_patch *patch) {
    const hp_record *hider = NULL;
    HP_TRY(hp_find_hider(session, record, &hider));
    if (!hider)
        return NULL;
    patch->state = "hidden";
    HP_NEW(session->arena, patch->differences, 1);
    *patch->differences = (hotpatch_difference){
        NULL, patch->sites->place, patch->sites->address, "code with this fix",
        hp_format(session->arena, "the code of %s, which lacks it", hider->header.name.text)};
    return NULL;
}

hp_error *hp_report_patch(hp_session *session, const hp_layers *layers, const hp_record *record,
                          hotpatch_patch *patch) {
    const hp_header *header = &record->header;
    HP_TRY(hp_outline_record(session->arena, record, patch));
    patch->state = "applied";
    hotpatch_difference **differences = &patch->differences;
    size_t mapped = 0;
    bool has_lost_owner = false;
    HP_TRY(compare_owners(session, record, &differences, &has_lost_owner));
    HP_TRY(compare_libraries(session, record, &differences));
    HP_TRY(compare_generated(session, record, &differences));
    HP_EACH (site, &record->sites) {
        uint8_t found[HP_SITE_MAX];
        bool is_read =
            hp_read_some(&session->process, site->address, found, site->size) == site->size;
        bool is_mapped = is_read && hp_site_is_mapped(&session->process, site);
        mapped += is_mapped;
        if (!is_mapped ||
            (is_on_top(layers, site) && memcmp(found, site->patched, site->size) != 0))
            HP_TRY(add_difference(
                session, &differences, site->place.text, site->address, site->patched,
                is_mapped || (is_read && site->flags & HP_SITE_EVICTED) ? found : NULL,
                site->size));
    }
    HP_EACH (sealed, &record->sealed)
        HP_TRY(compare_code(session, sealed, &differences));
    if (header->status.intent)
        patch->state = "interrupted";
    else if (has_lost_owner ||
             hp_lost_dependency(record, HP_HOLDS_SITE | HP_HOLDS_DESTINATION | HP_HOLDS_IMPORT))
        patch->state = "unloaded";
    else if (patch->differences)
        patch->state = mapped ? "drifted" : "unloaded";
    else
        return check_hidden(session, record, patch);
    return NULL;
}

hp_error *hp_report_patches(hp_session *session, const hotpatch_patch **patches) {
    hp_layers layers = {0};
    hotpatch_patch *first = NULL;
    hotpatch_patch **tail = &first;
    HP_TRY(hp_collect_layers(session, session->arena, &layers));
    HP_EACH (record, &session->records) {
        if (!(*record)->is_on && !(*record)->header.status.intent)
            continue;
        HP_NEW(session->arena, *tail, 1);
        HP_TRY(hp_report_patch(session, &layers, *record, *tail));
        HP_TRY(hp_read_live_counters(&session->process, *record, (*tail)->sites));
        tail = &(*tail)->next;
    }
    HP_TRY(hp_note_covered(session, NULL));
    *patches = first;
    return hp_process_check(&session->process);
}
