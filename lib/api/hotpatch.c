/* The public functions: each opens a session, hands over, and leaves its results in the handle. */
#include "api/java.h"
#include "base/clock.h"
#include "base/debug.h"
#include "commit/change.h"
#include "commit/commit.h"
#include "java/change.h"
#include "java/request.h"
#include "patch/plan/survey.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT (5 * HP_SECOND)
#define LONGEST_WAIT (86400 * HP_SECOND)
#define FIRST_OPTIONS_SIZE offsetof(hotpatch_options, explain)

struct hotpatch {
    hotpatch_options options;
    hp_arena arena;
    hp_session session;
    hotpatch_text *notices, *missing_debug_info;
};

hotpatch_error *hotpatch_new(const hotpatch_options *options, hotpatch **handle) {
    hotpatch *made = calloc(1, sizeof *made);
    if (!made)
        return hp_out_of_memory();
    if (options)
        memcpy(&made->options, options,
               hp_min(options->size ? options->size : FIRST_OPTIONS_SIZE, sizeof *options));
    uint64_t timeout = made->options.timeout_ns;
    made->options.timeout_ns = timeout ? hp_min(timeout, LONGEST_WAIT) : DEFAULT_TIMEOUT;
    made->options.max_pause_ns = hp_min(made->options.max_pause_ns, LONGEST_WAIT);
    *handle = made;
    return NULL;
}

void hotpatch_free(hotpatch *handle) {
    if (handle)
        hp_arena_clear(&handle->arena);
    free(handle);
}

static hp_session *begin(hotpatch *handle) {
    hp_arena_clear(&handle->arena);
    handle->session = (hp_session){.arena = &handle->arena, .options = handle->options};
    handle->notices = handle->missing_debug_info = NULL;
    hp_debug_begin(handle->options.explain, handle->options.context);
    return &handle->session;
}

static hp_error *end(hotpatch *handle, hp_error *error) {
    const hp_program *program = &handle->session.program;
    error = hp_blame_ending(&handle->session.process, error);
    hp_process_let_go(&handle->session.process);
    hp_debug_end();
    error =
        hp_first_error(error, hp_link_texts(&handle->arena, &program->notices, &handle->notices));
    error = hp_first_error(error, hp_link_texts(&handle->arena, &program->missing_debug_info,
                                                &handle->missing_debug_info));
    return hp_first_error(error, hp_arena_check(&handle->arena));
}

static hp_error *apply_patch(hp_session *session, pid_t pid, const char *name, const void *patch,
                             size_t size) {
    hp_request request;
    hp_java_patch java;
    if (hp_is_java_patch(patch, size)) {
        HP_TRY(hp_java_patch_from_file(session->arena, name, (hp_bytes){patch, size}, &java));
        return hp_apply_java(session, pid, &java);
    }
    HP_TRY(hp_request_from_patch(session->arena, name, patch, size, &request));
    HP_TRY(hp_session_open(session, pid, true));
    HP_TRY(hp_check_beside_java(session, request.name));
    HP_TRY(hp_apply(session, &request));
    if (session->report.changed && !request.build_id)
        hp_notice(&session->program,
                  "%s is tied to no build: its names were bound to whatever the process has",
                  request.name);
    return NULL;
}

hotpatch_error *hotpatch_apply(hotpatch *handle, pid_t pid, const char *name, const void *patch,
                               size_t size) {
    return end(handle, apply_patch(begin(handle), pid, name, patch, size));
}

static hp_error *apply_edits(hp_session *session, pid_t pid, const char *name,
                             const hotpatch_edit *edits, size_t count, bool is_redirect) {
    hp_request request;
    hp_java_patch java;
    if (hp_has_java_edits(edits, count)) {
        if (!is_redirect)
            return hp_refuse("`set` cannot change a Java method; `redirect` it to another, or "
                             "`apply` a recompiled class");
        HP_TRY(hp_java_patch_from_edits(session->arena, name, edits, count, &java));
        return hp_apply_java(session, pid, &java);
    }
    HP_TRY(hp_request_from_edits(session->arena, name, edits, count, is_redirect, &request));
    HP_TRY(hp_session_open(session, pid, true));
    HP_TRY(hp_check_beside_java(session, request.name));
    return hp_apply(session, &request);
}

hotpatch_error *hotpatch_redirect(hotpatch *handle, pid_t pid, const char *name,
                                  const hotpatch_edit *edits, size_t count) {
    return end(handle, apply_edits(begin(handle), pid, name, edits, count, true));
}

hotpatch_error *hotpatch_set(hotpatch *handle, pid_t pid, const char *name,
                             const hotpatch_edit *edits, size_t count) {
    return end(handle, apply_edits(begin(handle), pid, name, edits, count, false));
}

hotpatch_error *hotpatch_revert(hotpatch *handle, pid_t pid, const char *name) {
    hp_session *session = begin(handle);
    hp_error *error = hp_session_open(session, pid, true);
    return end(handle, error ? error : hp_revert_any(session, name));
}

static hp_error *list_patches(hp_session *session, pid_t pid, const hotpatch_patch **patches) {
    /* Most processes have no record, and are not worth a turn. One that is being written may read
     * as damaged. */
    hp_error *error = hp_session_open(session, pid, false);
    if (error && error->code != HOTPATCH_DRIFT)
        return error;
    if (!hp_succeeded(error) || session->records.count) {
        HP_TRY(hp_session_take_turn(session));
        HP_TRY(hp_session_refresh(session));
    }
    if (!session->options.dry_run && (error = hp_settle(session))) {
        hp_notice(&session->program, "%s", error->message);
        hotpatch_error_free(error);
        HP_TRY(hp_session_refresh(session));
    }
    return hp_list_any(session, patches);
}

hotpatch_error *hotpatch_list(hotpatch *handle, pid_t pid, const hotpatch_patch **patches) {
    return end(handle, list_patches(begin(handle), pid, patches));
}

static hp_error *open_to_look(hotpatch *handle, pid_t pid) {
    HP_TRY(hp_session_open(begin(handle), pid, false));
    return hp_session_load_modules(&handle->session);
}

hotpatch_error *hotpatch_symbols(hotpatch *handle, pid_t pid, const char *pattern,
                                 const hotpatch_symbol **symbols) {
    hp_error *error = open_to_look(handle, pid);
    return end(handle, error ? error : hp_symbols_any(&handle->session, pattern, symbols));
}

hotpatch_error *hotpatch_sites_in(hotpatch *handle, pid_t pid, const char *function,
                                  const hotpatch_site **sites) {
    hp_error *error = open_to_look(handle, pid);
    return end(handle,
               error ? error : hp_survey_function(&handle->session.program, function, sites));
}

hotpatch_error *hotpatch_sites_to(hotpatch *handle, pid_t pid, const char *symbol,
                                  const hotpatch_site **sites) {
    hp_error *error = open_to_look(handle, pid);
    return end(handle,
               error ? error : hp_survey_references(&handle->session.program, symbol, sites));
}

static hp_error *add_row(hp_arena *arena, hotpatch_site ***tail, const char *place,
                         const char *kind, const char *value) {
    HP_NEW(arena, **tail, 1);
    ***tail = (hotpatch_site){.place = place, .kind = kind, .value = value};
    *tail = &(**tail)->next;
    return NULL;
}

static hp_error *list_table(hp_arena *arena, const hp_request *request, hotpatch_site **tail) {
    const hp_object *object = request->object;
    HP_EACH (edit, &request->edits)
        HP_TRY(add_row(arena, &tail, edit->place, hp_site_kind_name(edit->kind),
                       hp_edit_value(arena, edit)));
    HP_EACH (function, &request->off_stack)
        HP_TRY(add_row(arena, &tail, *function, "off-stack", ""));
    HP_EACH (symbol, &object->symbols)
        if (symbol->bound_to)
            HP_TRY(add_row(arena, &tail, symbol->bound_to, "bind", symbol->name));
    HP_EACH (hook, &request->load_hooks)
        HP_TRY(add_row(arena, &tail, "", "load hook", hp_pointer_name(arena, object, *hook)));
    HP_EACH (hook, &request->unload_hooks)
        HP_TRY(add_row(arena, &tail, "", "unload hook", hp_pointer_name(arena, object, *hook)));
    return NULL;
}

static hp_error *inspect(hp_arena *arena, const char *name, const void *patch, size_t size,
                         const hotpatch_patch **contents) {
    hp_request request;
    hotpatch_patch *found = NULL;
    hp_strings imports = {0};
    hp_java_patch java;
    HP_NEW(arena, found, 1);
    if (hp_is_java_patch(patch, size)) {
        HP_TRY(hp_java_patch_from_file(arena, name, (hp_bytes){patch, size}, &java));
        HP_TRY(hp_java_describe(arena, &java, found));
        *contents = found;
        return NULL;
    }
    HP_TRY(hp_request_from_patch(arena, name, patch, size, &request));
    found->name = request.name;
    found->description = request.description;
    found->module = request.module;
    found->build_id = request.build_id;
    HP_TRY(hp_link_texts(arena, &request.cves, &found->cves));
    found->hash = hp_hex(arena, request.hash, sizeof request.hash, "");
    HP_EACH (symbol, &request.object->symbols)
        if (symbol->is_undefined && symbol->is_used && !symbol->bound_to)
            HP_PUSH(arena, &imports, symbol->name);
    HP_TRY(hp_link_texts(arena, &imports, &found->imports));
    HP_TRY(list_table(arena, &request, &found->sites));
    *contents = found;
    return NULL;
}

hotpatch_error *hotpatch_inspect(hotpatch *handle, const char *name, const void *patch, size_t size,
                                 const hotpatch_patch **contents) {
    return end(handle, inspect(begin(handle)->arena, name, patch, size, contents));
}

const hotpatch_report *hotpatch_last_report(const hotpatch *handle) {
    return &handle->session.report;
}

const char *hotpatch_command(const hotpatch *handle) {
    return handle->session.process.command;
}

const hotpatch_text *hotpatch_notices(const hotpatch *handle) {
    return handle->notices;
}

const hotpatch_text *hotpatch_missing_debug_info(const hotpatch *handle) {
    return handle->missing_debug_info;
}
