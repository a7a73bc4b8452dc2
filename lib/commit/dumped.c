#include "commit/dumped.h"

#include "commit/outline.h"
#include "commit/symbol_files.h"
#include "elf/core.h"
#include "patch/record/counters.h"

#include <inttypes.h>
#include <string.h>

static bool read_core(const void *core, uint64_t address, void *bytes, size_t size) {
    return hp_core_read(core, address, bytes, size);
}

static hp_error *read_record(hp_session *session, const hp_core *core, hp_range mapping,
                             uint64_t *budget) {
    hp_header header;
    bool is_record = false;
    if (hp_core_read(core, mapping.start, &header, sizeof header))
        HP_TRY(hp_check_header(&header, mapping, budget, &is_record));
    if (!is_record)
        return NULL;
    uint8_t *body = NULL;
    uint8_t chosen = 0;
    hp_record *record = NULL;
    HP_NEW(session->arena, body, hp_size(header.body));
    HP_NEW(session->arena, record, 1);
    bool is_whole = hp_core_read(core, header.body.start, body, hp_size(header.body));
    if (is_whole)
        HP_TRY(hp_record_decode(session->arena, &header, body, record));
    if (!is_whole ||
        !hp_core_read(core, header.region.start, &record->control, sizeof record->control) ||
        !hp_core_read(core, record->control.selector, &chosen, sizeof chosen))
        return hp_refuse("the core file has only a part of the patch record at %#" PRIx64,
                         header.address);
    record->is_on = chosen != 0;
    HP_PUSH(session->arena, &session->records, record);
    return NULL;
}

static bool is_covered(const hp_records *records, const hp_record *own, const hp_site *site) {
    HP_EACH (other, records)
        if ((*other)->is_on && (*other)->header.status.order > own->header.status.order)
            HP_EACH (later, &(*other)->sites)
                if (later->address == site->address)
                    return true;
    return false;
}

/* A site that the file leaves out is taken to be as recorded. */
static const char *state_of(const hp_core *core, const hp_records *records,
                            const hp_record *record) {
    if (record->header.status.intent)
        return "interrupted";
    HP_EACH (library, &record->dependencies) {
        uint64_t cookie = 0;
        if (library->cookie.address && !core->is_cut_short &&
            (!hp_core_read(core, library->cookie.address, &cookie, sizeof cookie) ||
             cookie != library->cookie.value))
            return "unloaded";
    }
    HP_EACH (site, &record->sites) {
        uint8_t found[HP_SITE_MAX];
        if (hp_core_read(core, site->address, found, site->size) &&
            memcmp(found, site->patched, site->size) != 0 && !is_covered(records, record, site))
            return "drifted";
    }
    return "applied";
}

static hp_error *describe(hp_session *session, const hp_core *core, const hp_record *record,
                          hotpatch_patch *patch) {
    HP_TRY(hp_outline_record(session->arena, record, patch));
    HP_TRY(hp_read_counters(record, read_core, core, patch->sites));
    patch->state = state_of(core, &session->records, record);
    if (!session->options.symbol_directory || !record->functions.count)
        return NULL;
    const char *path = hp_symbol_file_path(session, 0, record);
    hp_error *error = hp_leave_symbol_file(session, record, path);
    if (error)
        hp_notice(&session->program, "debuggers will not know the patch's names: %s",
                  error->message);
    patch->symbol_file = hp_succeeded(error) ? path : NULL;
    return NULL;
}

hp_error *hp_list_dumped_patches(hp_session *session, int fd, pid_t *pid,
                                 const hotpatch_patch **patches) {
    hp_core core;
    uint64_t budget = HP_MAX_RECORD_BYTES;
    hotpatch_patch *first = NULL;
    hotpatch_patch **tail = &first;
    session->program = (hp_program){.arena = session->arena, .process = &session->process};
    HP_TRY(hp_core_open(session->arena, fd, &core));
    memcpy(session->process.command, core.command, sizeof core.command);
    HP_EACH (segment, &core.segments)
        if (segment->is_code)
            HP_TRY(read_record(session, &core, segment->range, &budget));
    hp_sort_records(&session->records);
    HP_EACH (record, &session->records) {
        if (!(*record)->is_on && !(*record)->header.status.intent)
            continue;
        HP_NEW(session->arena, *tail, 1);
        HP_TRY(describe(session, &core, *record, *tail));
        tail = &(*tail)->next;
    }
    if (core.is_cut_short && !first)
        return hp_refuse("the core file is cut short, and what is left of it shows no patch");
    if (core.is_cut_short)
        hp_notice(&session->program, "the core file is cut short, so patches may be missing");
    if (core.has_jvm)
        hp_notice(&session->program, "Java patches are not read from a core file");
    *pid = core.pid;
    *patches = first;
    return NULL;
}
