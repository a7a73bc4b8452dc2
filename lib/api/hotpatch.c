/* The functions of <hotpatch/hotpatch.h>. Each opens a session, calls a back end, and leaves the
 * results in the handle. */
#include "api/backends.h"
#include "api/edit_file.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/patch_id.h"
#include "commit/dumped.h"
#include "patch/sites/get.h"
#include "patch/sites/listing.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT (5 * HP_SECOND)
#define LONGEST_WAIT (86400 * HP_SECOND)
#define FIRST_OPTIONS_SIZE offsetof(hotpatch_options, explain)

struct hotpatch {
    hotpatch_options options;
    hp_arena arena;
    hp_session session;
    hotpatch_text *notices, *repeated_notices, *missing_debug_info;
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
    handle->notices = handle->repeated_notices = handle->missing_debug_info = NULL;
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
    error = hp_first_error(error, hp_link_texts(&handle->arena, &program->repeated_notices,
                                                &handle->repeated_notices));
    return hp_first_error(error, hp_arena_check(&handle->arena));
}

static hp_error *parse(hp_session *session, hp_patch_input *input, const hp_backend **backend,
                       hp_parsed_patch *patch) {
    const hotpatch_options *options = &session->options;
    if (options->classes_size && input->origin == HP_FROM_REDIRECT) {
        input->classes = options->classes;
        input->classes_size = options->classes_size;
    }
    HP_TRY(hp_edit_file_open(session->arena, input));
    *backend = hp_backend_for_patch(input);
    if (*backend == hp_backends[0] &&
        (input->classes_size || options->loader || options->drop_instrumentation))
        return hp_refuse("--loader, --with and --drop-instrumentation are for Java patches");
    if (*backend != hp_backends[0] && options->count)
        return hp_refuse("--count is for native code; in a JVM, a profiler such as JFR shows how "
                         "much a method runs");
    return (*backend)->parse(session->arena, input, patch);
}

static hp_error *apply(hp_session *session, pid_t pid, hp_patch_input input) {
    const hp_backend *backend = NULL;
    hp_parsed_patch patch;
    hp_error *error = parse(session, &input, &backend, &patch);
    error = error ? error : hp_check_name(patch.name);
    error = error ? error : hp_session_open_locked(session, pid);
    error = error ? error : hp_backends_apply(session, backend, &patch);
    return hp_backends_advise(session, &input, error);
}

static hp_error *pack(hp_session *session, pid_t pid, hp_patch_input input, const void **file,
                      size_t *size) {
    const hp_backend *backend = NULL;
    hp_parsed_patch patch;
    hp_buffer bytes;
    hp_error *error = parse(session, &input, &backend, &patch);
    error = error ? error : hp_check_name(patch.name);
    error = error ? error : backend->pin(session, pid, &patch, &input);
    if (error)
        return hp_backends_advise(session, &input, error);
    input.name = patch.name;
    HP_TRY(hp_edit_file_write(session->arena, &input, &bytes));
    *file = bytes.bytes;
    *size = bytes.size;
    return NULL;
}

hotpatch_error *hotpatch_apply(hotpatch *handle, pid_t pid, const char *name, const void *patch,
                               size_t size) {
    const hp_patch_input input = {HP_FROM_FILE, name, .file = patch, .file_size = size};
    return end(handle, apply(begin(handle), pid, input));
}

hotpatch_error *hotpatch_redirect(hotpatch *handle, pid_t pid, const char *name,
                                  const hotpatch_edit *edits, size_t count) {
    const hp_patch_input input = {HP_FROM_REDIRECT, name, .edits = edits, .edit_count = count};
    return end(handle, apply(begin(handle), pid, input));
}

hotpatch_error *hotpatch_set(hotpatch *handle, pid_t pid, const char *name,
                             const hotpatch_edit *edits, size_t count) {
    const hp_patch_input input = {HP_FROM_SET, name, .edits = edits, .edit_count = count};
    return end(handle, apply(begin(handle), pid, input));
}

hotpatch_error *hotpatch_pack_redirect(hotpatch *handle, pid_t pid, const char *name,
                                       const hotpatch_edit *edits, size_t count, const void **patch,
                                       size_t *size) {
    const hp_patch_input input = {HP_FROM_REDIRECT, name, .edits = edits, .edit_count = count};
    return end(handle, pack(begin(handle), pid, input, patch, size));
}

hotpatch_error *hotpatch_pack_set(hotpatch *handle, pid_t pid, const char *name,
                                  const hotpatch_edit *edits, size_t count, const void **patch,
                                  size_t *size) {
    const hp_patch_input input = {HP_FROM_SET, name, .edits = edits, .edit_count = count};
    return end(handle, pack(begin(handle), pid, input, patch, size));
}

hotpatch_error *hotpatch_revert(hotpatch *handle, pid_t pid, const char *name) {
    hp_session *session = begin(handle);
    hp_error *error = hp_session_open_locked(session, pid);
    return end(handle, error ? error : hp_backends_revert(session, name));
}

static hp_error *list_patches(hp_session *session, pid_t pid, const hotpatch_patch **patches) {
    /* Most processes have no record, so the first read is made without the lock. A record that
     * another request is writing can read as damaged then. */
    hp_error *error = hp_session_open(session, pid);
    if (error && error->code != HOTPATCH_DRIFT)
        return error;
    if (!hp_succeeded(error) || session->records.count) {
        HP_TRY(hp_session_lock(session));
        HP_TRY(hp_session_refresh(session));
    }
    return hp_backends_list(session, patches);
}

hotpatch_error *hotpatch_list(hotpatch *handle, pid_t pid, const hotpatch_patch **patches) {
    return end(handle, list_patches(begin(handle), pid, patches));
}

hotpatch_error *hotpatch_list_core(hotpatch *handle, int core, pid_t *pid,
                                   const hotpatch_patch **patches) {
    return end(handle, hp_list_dumped_patches(begin(handle), core, pid, patches));
}

static hp_error *open_read_only(hotpatch *handle, pid_t pid) {
    HP_TRY(hp_session_open(begin(handle), pid));
    return hp_session_load_modules(&handle->session);
}

hotpatch_error *hotpatch_symbols(hotpatch *handle, pid_t pid, const char *pattern,
                                 const hotpatch_symbol **symbols) {
    hp_error *error = open_read_only(handle, pid);
    *symbols = NULL;
    if (!error)
        error = hp_backend_for_pattern(pattern)->symbols(&handle->session, pattern, symbols);
    for (size_t i = 1; !error && !*symbols && pattern && hp_backends[i]; i++) {
        const char *advice = hp_backends[i]->suggest(&handle->session, pattern);
        if (advice)
            hp_notice(&handle->session.program, "%s", advice);
    }
    return end(handle, error);
}

hotpatch_error *hotpatch_get(hotpatch *handle, pid_t pid, const char *const *places, size_t count,
                             const hotpatch_value **values) {
    hp_error *error = open_read_only(handle, pid);
    return end(handle,
               error ? error : hp_get_values(&handle->session.program, places, count, values));
}

hotpatch_error *hotpatch_disassemble(hotpatch *handle, pid_t pid, const char *function,
                                     const hotpatch_line **lines) {
    hp_session *session = &handle->session;
    hp_error *error = open_read_only(handle, pid);
    return end(handle, error
                           ? error
                           : hp_disassemble(&session->program, &session->records, function, lines));
}

hotpatch_error *hotpatch_sites_in(hotpatch *handle, pid_t pid, const char *function,
                                  const hotpatch_site **sites) {
    hp_error *error = open_read_only(handle, pid);
    return end(handle, error ? error
                             : hp_list_function_sites(&handle->session.program,
                                                      &handle->session.records, function, sites));
}

hotpatch_error *hotpatch_sites_to(hotpatch *handle, pid_t pid, const char *symbol,
                                  const hotpatch_site **sites) {
    hp_error *error = open_read_only(handle, pid);
    return end(handle, error ? error
                             : hp_list_referring_sites(&handle->session.program,
                                                       &handle->session.records, symbol, sites));
}

static hp_error *inspect(hp_session *session, hp_patch_input input,
                         const hotpatch_patch **contents) {
    const hp_backend *backend = NULL;
    hp_parsed_patch patch;
    hotpatch_patch *found = NULL;
    HP_NEW(session->arena, found, 1);
    HP_TRY(parse(session, &input, &backend, &patch));
    HP_TRY(backend->inspect(session->arena, &patch, found));
    *contents = found;
    return NULL;
}

hotpatch_error *hotpatch_inspect(hotpatch *handle, const char *name, const void *patch, size_t size,
                                 const hotpatch_patch **contents) {
    const hp_patch_input input = {HP_FROM_FILE, name, .file = patch, .file_size = size};
    return end(handle, inspect(begin(handle), input, contents));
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

const hotpatch_text *hotpatch_repeated_notices(const hotpatch *handle) {
    return handle->repeated_notices;
}

const hotpatch_text *hotpatch_missing_debug_info(const hotpatch *handle) {
    return handle->missing_debug_info;
}
