/* The functions of <hotpatch/view.h>. */
#include "base/clock.h"
#include "commit/report.h"
#include "process/loaded.h"

#include <errno.h>
#include <hotpatch/view.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

struct hotpatch_view {
    hp_arena arena;
    hp_session session;
    hp_loaded_list loaded;
};

static hp_error *open_view(hotpatch_view *view, pid_t pid, const hotpatch_owner *owner) {
    hp_session *session = &view->session;
    *session = (hp_session){.arena = &view->arena, .options.timeout_ns = HP_SECOND};
    session->program = (hp_program){.arena = session->arena, .process = &session->process};
    view->loaded = (hp_loaded_list){0};
    HP_TRY(hp_process_open(session->arena, pid, owner, &session->process));
    hp_process_let_go(&session->process);
    HP_TRY(hp_reload_mappings(&session->process));
    HP_TRY(hp_list_loaded(&session->process, &view->loaded));
    return hp_process_check(&session->process);
}

static bool means_nothing_to_patch(const hp_error *error) {
    return error->code == HOTPATCH_REFUSED ||
           (error->code == HOTPATCH_FAILED &&
            (!error->errnum || error->errnum == ENOENT || error->errnum == ESRCH));
}

hotpatch_error *hotpatch_view_open(pid_t pid, const hotpatch_owner *owner, hotpatch_view **view) {
    hotpatch_view *made = calloc(1, sizeof *made);
    if (!made)
        return hp_out_of_memory();
    hp_error *error = open_view(made, pid, owner);
    /* It may have called exec just then. */
    if (error && error->code == HOTPATCH_FAILED && !hp_succeeded(error))
        error = open_view(made, pid, owner);
    if (!error && !hp_borrows_parents_memory(&made->session.process)) {
        *view = made;
        return NULL;
    }
    bool is_exhausted = made->arena.exhausted;
    hotpatch_view_free(made);
    if (error && (is_exhausted || !means_nothing_to_patch(error)))
        return error;
    hotpatch_error_free(error);
    *view = NULL;
    return NULL;
}

void hotpatch_view_free(hotpatch_view *view) {
    if (view)
        hp_arena_clear(&view->arena);
    free(view);
}

const char *hotpatch_view_command(const hotpatch_view *view) {
    return view->session.process.command;
}

bool hotpatch_view_is_current(const hotpatch_view *view) {
    return hp_succeeded(hp_process_check(&view->session.process));
}

static bool is_held(const hp_record *record) {
    return record->is_on || record->header.status.intent;
}

/* The one that is applied, else the newest. */
static hp_error *find_record(hp_session *session, const char *hash, const hp_record **found) {
    *found = NULL;
    HP_TRY(hp_records_read(&session->process, &session->records));
    HP_EACH (record, &session->records) {
        const hp_header *header = &(*record)->header;
        if (strcmp(hp_hex(session->arena, header->hash, sizeof header->hash, ""), hash) == 0 &&
            (!*found || !is_held(*found) || is_held(*record)))
            *found = *record;
    }
    return hp_arena_check(session->arena);
}

static hotpatch_standing kind_of_drift(const hp_process *process, const hotpatch_patch *patch) {
    for (const hotpatch_difference *one = patch->differences; one; one = one->next) {
        const hp_mapping *mapping = hp_mapping_at(process, one->address);
        if (mapping && mapping->inode && hp_is_file_page(process, one->address))
            return HOTPATCH_RELOADED;
    }
    return HOTPATCH_DRIFTED;
}

static hp_error *judge_record(hp_session *session, const char *hash, hotpatch_standing *standing) {
    const hp_record *record = NULL;
    hp_layers layers = {0};
    hotpatch_patch patch;
    HP_TRY(find_record(session, hash, &record));
    if (!record || !is_held(record)) {
        *standing =
            record && record->header.status.was_reverted ? HOTPATCH_REVERTED : HOTPATCH_UNPATCHED;
        return NULL;
    }
    HP_TRY(hp_collect_layers(session, session->arena, &layers));
    HP_TRY(hp_report_patch(session, &layers, record, &patch));
    if (strcmp(patch.state, "applied") == 0)
        *standing = HOTPATCH_PATCHED;
    else if (strcmp(patch.state, "drifted") == 0)
        *standing = kind_of_drift(&session->process, &patch);
    else
        *standing = strcmp(patch.state, "unloaded") == 0 ? HOTPATCH_UNPATCHED : HOTPATCH_CHANGING;
    return NULL;
}

/* What another request is writing can read as drift or damage, so those are read once more. */
static hp_error *judge(hp_session *session, const char *hash, hotpatch_standing *standing) {
    if (hp_succeeded(judge_record(session, hash, standing)) && *standing < HOTPATCH_DRIFTED)
        return NULL;
    *standing = HOTPATCH_CHANGING;
    if (!hp_succeeded(hp_session_take_turn(session)))
        return NULL;
    hp_error *error = hp_reload_mappings(&session->process);
    error = error ? error : judge_record(session, hash, standing);
    flock(session->process.memory, LOCK_UN);
    return error;
}

hotpatch_error *hotpatch_view_standing(hotpatch_view *view, const char *build_id, const char *hash,
                                       hotpatch_standing *standing) {
    const hp_process *process = &view->session.process;
    hotpatch_standing found = HOTPATCH_UNRELATED;
    const hp_loaded *module = NULL;
    HP_EACH (one, &view->loaded)
        if (!module && *build_id && strcmp(one->build_id, build_id) == 0)
            module = one;
    hp_error *error = module ? judge(&view->session, hash, &found) : NULL;
    if (module && !hotpatch_view_is_current(view))
        found = HOTPATCH_UNRELATED;
    else if (error)
        return error;
    hotpatch_error_free(error);
    bool needs_patch = found == HOTPATCH_UNPATCHED || found == HOTPATCH_RELOADED;
    *standing =
        needs_patch && !hp_is_linked(process, &view->loaded, module) ? HOTPATCH_STARTING : found;
    return NULL;
}

hotpatch_error *hotpatch_view_name(hotpatch_view *view, const char *hash, const char **name) {
    const hp_record *record = NULL;
    HP_TRY(find_record(&view->session, hash, &record));
    *name = record && is_held(record) ? record->header.name.text : NULL;
    return NULL;
}

hotpatch_error *hotpatch_view_holds(hotpatch_view *view, const char *name, bool *holds) {
    hp_session *session = &view->session;
    HP_TRY(hp_records_read(&session->process, &session->records));
    *holds = false;
    HP_EACH (record, &session->records)
        *holds = *holds || (is_held(*record) && strcmp((*record)->header.name.text, name) == 0);
    return NULL;
}
