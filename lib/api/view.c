/* The functions of <hotpatch/view.h>. */
#include "api/view.h"

#include "api/backends.h"
#include "base/clock.h"
#include "commit/covering.h"
#include "commit/outline.h"
#include "commit/transition.h"
#include "patch/record/counters.h"
#include "patch/request/relation.h"
#include "process/loaded.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
    /* The process may have been in the middle of an exec, so it gets a second try. */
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

static hp_error *read_standing(hp_session *session, const hp_backend *backend, const char *build_id,
                               const char *hash, hotpatch_standing *standing) {
    HP_TRY(hp_records_read(&session->process, &session->records));
    return backend->standing(session, build_id, hash, standing);
}

/* What another request is writing can read as drift or damage, so those are read again under the
 * process's lock. */
static hp_error *confirm_standing(hp_session *session, const hp_backend *backend,
                                  const char *build_id, const char *hash,
                                  hotpatch_standing *standing) {
    if (hp_succeeded(read_standing(session, backend, build_id, hash, standing)) &&
        (*standing < HOTPATCH_DRIFTED || *standing == HOTPATCH_HIDDEN))
        return NULL;
    *standing = HOTPATCH_CHANGING;
    if (!hp_succeeded(hp_session_lock(session)))
        return NULL;
    hp_error *error = hp_reload_mappings(&session->process);
    error = error ? error : read_standing(session, backend, build_id, hash, standing);
    hp_process_unlock(&session->process);
    return error;
}

static const hp_loaded *module_with_build_id(const hotpatch_view *view, const char *build_id) {
    HP_EACH (module, &view->loaded)
        if (strcmp(module->build_id, build_id) == 0)
            return module;
    return NULL;
}

hotpatch_error *hotpatch_view_standing(hotpatch_view *view, const char *build_id, const char *hash,
                                       hotpatch_standing *standing) {
    bool is_pinned = build_id && *build_id && strcmp(build_id, HOTPATCH_JAVA_BUILD) != 0;
    const hp_loaded *module = is_pinned ? module_with_build_id(view, build_id) : NULL;
    hotpatch_standing found = HOTPATCH_UNRELATED;
    hp_error *error = NULL;
    if (!hash || (is_pinned && !module)) {
        *standing = found;
        return NULL;
    }
    for (size_t i = 0; hp_backends[i] && !error && found == HOTPATCH_UNRELATED; i++)
        if (hp_backends[i]->pins_to_builds == is_pinned)
            error = confirm_standing(&view->session, hp_backends[i], build_id, hash, &found);
    if (!hotpatch_view_is_current(view))
        found = HOTPATCH_UNRELATED;
    else if (error)
        return error;
    hp_ignore(error);
    bool needs_patch = found == HOTPATCH_UNPATCHED || found == HOTPATCH_RELOADED;
    if (needs_patch && module && !hp_is_linked(&view->session.process, &view->loaded, module))
        found = HOTPATCH_STARTING;
    *standing = found;
    return NULL;
}

hotpatch_error *hotpatch_view_container(hotpatch_view *view, const char *build_id,
                                        const char *marks, const char **hash) {
    hp_session *session = &view->session;
    const char *found = NULL;
    HP_TRY(hp_records_read(&session->process, &session->records));
    HP_EACH (entry, &session->records) {
        const hp_record *record = *entry;
        const char *own = hp_fact_text(record, HP_FACT_BUILD_ID);
        if (record->is_on && own && build_id && strcmp(own, build_id) == 0 &&
            hp_marks_contain(hp_fact_text(record, HP_FACT_REBUILT), marks))
            found = hp_hex(session->arena, record->header.hash, HP_HASH_SIZE, "");
    }
    *hash = found;
    return hp_arena_check(session->arena);
}

hotpatch_error *hotpatch_view_is_covered(hotpatch_view *view, const char *name, bool *is_covered) {
    hp_session *session = &view->session;
    hp_layers layers = {0};
    *is_covered = false;
    HP_TRY(hp_records_read(&session->process, &session->records));
    HP_TRY(hp_collect_layers(session, session->arena, &layers));
    HP_EACH (record, &session->records)
        if ((*record)->is_on && strcmp((*record)->header.name.text, name) == 0 &&
            hp_find_cover(&layers, *record))
            *is_covered = true;
    return NULL;
}

hotpatch_error *hotpatch_view_calls(hotpatch_view *view, const char *hash,
                                    const hotpatch_site **sites) {
    hp_session *session = &view->session;
    hotpatch_site *first = NULL;
    hotpatch_site **tail = &first;
    HP_TRY(hp_records_read(&session->process, &session->records));
    HP_EACH (record, &session->records) {
        hotpatch_patch patch;
        if (!(*record)->is_on || !hp_size(hp_counter_memory(*record)))
            continue;
        HP_TRY(hp_outline_record(session->arena, *record, &patch));
        if (strcmp(patch.hash, hash) != 0)
            continue;
        HP_TRY(hp_read_live_counters(&session->process, *record, patch.sites));
        for (hotpatch_site *site = patch.sites; site; site = site->next) {
            if (!site->is_counted)
                continue;
            *tail = site;
            tail = &site->next;
        }
    }
    *tail = NULL;
    *sites = first;
    return NULL;
}

/* The newest patch with the name or the hash of `wanted`, whichever is not NULL. A match ends the
 * search, so one back end's damaged records do not hide an earlier one's patches. */
static hp_error *find_held(hp_session *session, hp_held_patch wanted, hp_held_patch *match) {
    hp_held_patch found = {0};
    HP_TRY(hp_records_read(&session->process, &session->records));
    for (size_t i = 0; hp_backends[i] && !found.name; i++) {
        hp_held_patches held = {0};
        HP_TRY(hp_backends[i]->read_held(session, &held));
        HP_EACH (patch, &held)
            if ((wanted.name && strcmp(patch->name, wanted.name) == 0) ||
                (wanted.hash && strcmp(patch->hash, wanted.hash) == 0))
                found = *patch;
    }
    *match = found;
    return NULL;
}

hotpatch_error *hotpatch_view_name(hotpatch_view *view, const char *hash, const char **name) {
    hp_held_patch found;
    HP_TRY(find_held(&view->session, (hp_held_patch){.hash = hash}, &found));
    *name = found.name;
    return NULL;
}

bool hotpatch_view_is_waiting(hotpatch_view *view, const char *hash) {
    hp_held_patch found = {0};
    hp_ignore(find_held(&view->session, (hp_held_patch){.hash = hash}, &found));
    return found.is_waiting;
}

hotpatch_error *hotpatch_view_holds(hotpatch_view *view, const char *name, bool *holds) {
    hp_held_patch found;
    HP_TRY(find_held(&view->session, (hp_held_patch){.name = name}, &found));
    *holds = found.name != NULL;
    return NULL;
}

const hp_process *hp_view_process(const hotpatch_view *view) {
    return &view->session.process;
}

const hp_loaded_list *hp_view_modules(const hotpatch_view *view) {
    return &view->loaded;
}

hp_error *hp_view_patches(hotpatch_view *view, const char *build_id,
                          const hotpatch_patch **patches) {
    hp_session *session = &view->session;
    hotpatch_patch *newest = NULL;
    HP_TRY(hp_records_read(&session->process, &session->records));
    HP_EACH (record, &session->records) {
        const char *own = hp_fact_text(*record, HP_FACT_BUILD_ID);
        hotpatch_patch *patch = NULL;
        if (!(*record)->is_on || !own || strcmp(own, build_id) != 0)
            continue;
        HP_NEW(session->arena, patch, 1);
        HP_TRY(hp_outline_record(session->arena, *record, patch));
        patch->next = newest;
        newest = patch;
    }
    *patches = newest;
    return NULL;
}
