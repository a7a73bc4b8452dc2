#include "commit/unwinding.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/attempt.h"
#include "commit/map.h"
#include "commit/patch_code.h"
#include "commit/write.h"
#include "program/code.h"
#include "program/lifetime.h"
#include "runtime/coroutines.h"
#include "runtime/linker.h"
#include "runtime/unwinders.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

/* A patch that has no stack makes no calls, so no exception can pass through it. */
static bool has_frames(const hp_record *record) {
    return record->header.stack_top && hp_size(record->header.frames);
}

static bool is_call(const hp_record *record, const hp_instruction *instruction) {
    (void)record;
    return instruction->flow == HP_FLOW_CALL || instruction->flow == HP_FLOW_INDIRECT_CALL;
}

static bool makes_calls(hp_decoder *decoder, const hp_record *record) {
    HP_EACH (site, &record->sites)
        if (site->entrance && site->destination && site->entrance != site->destination)
            return true; /* from a thunk */
    return hp_record_code_has(decoder, record, is_call);
}

/* The executable or a patched module, if it catches exceptions. */
static const hp_module *catching_module(hp_program *program, const hp_record *record) {
    HP_EACH (module, &program->modules) {
        bool is_concerned = module->is_executable;
        HP_EACH (site, &record->sites)
            is_concerned = is_concerned || hp_contains(module->range, site->address);
        if (is_concerned && hp_image_catches_exceptions(module->image))
            return module;
    }
    return NULL;
}

static hp_error *check_own_tables(hp_program *program, const hp_record *record) {
    HP_SCRATCH(scratch);
    const hp_sealed *code = &record->sealed.items[0];
    hp_range tables = record->header.frames;
    hp_frames frames = {0};
    hp_frame_entry entry;
    if (hp_size(tables))
        HP_TRY(hp_frames_of_bytes(&scratch, code->copy.bytes + (tables.start - code->range.start),
                                  tables, &frames));
    HP_EACH (function, &record->functions) {
        if (hp_frames_find(&frames, function->range.start, &entry) ||
            !hp_record_function_has(program->decoder, record, function->range, is_call))
            continue;
        const hp_module *catcher = catching_module(program, record);
        return catcher
                   ? hp_refuse("%s uses exceptions, and one that reached %s would end the process: "
                               "that has no unwind table; compile the patch with "
                               "-fasynchronous-unwind-tables",
                               catcher->name, function->name)
                   : NULL;
    }
    return NULL;
}

hp_error *hp_check_unwinding(hp_session *session, const hp_record *record) {
    hp_program *program = &session->program;
    const char *why = has_frames(record) ? hp_why_exceptions_cannot_pass(program) : NULL;
    if (why && makes_calls(program->decoder, record))
        return hp_refuse("an exception that reached the patch would end the process: %s", why);
    return check_own_tables(program, record);
}

/* The threads are held. A word that holds something else has been bound or unloaded meanwhile. */
static hp_error *write_held(hp_session *session, void *context) {
    const hp_routes *routes = context;
    HP_EACH (route, routes) {
        uint8_t found[HP_SITE_MAX];
        hp_range changed = hp_changed_bytes(route);
        if (hp_read_some(&session->process, route->address, found, route->size) == route->size &&
            memcmp(found, route->before, route->size) == 0)
            HP_TRY(hp_write_verified(&session->process, changed.start,
                                     route->after + (changed.start - route->address),
                                     hp_size(changed)));
    }
    return NULL;
}

/* A store from inside faults if the linker unmaps or protects its page at that moment. */
static bool can_write_live(hp_program *program, const hp_routes *routes) {
    HP_EACH (route, routes) {
        const hp_module *module = hp_module_at(program, route->address);
        bool is_permanent = false;
        if (!module || !hp_succeeded(hp_module_is_permanent(program, module, &is_permanent)) ||
            !is_permanent || hp_sequence_for(route) != HP_ATOMIC_WORD)
            return false;
    }
    return hp_linker_is_idle(program);
}

static hp_error *write_live(hp_session *session, const hp_record *record, const hp_routes *routes,
                            bool *is_done) {
    HP_SCRATCH(scratch);
    HP_VECTOR(hp_move) moves = {0};
    hp_site site = {.place = {"a look-up of unwind tables"}};
    hp_record lender = *record; /* of the workspace */
    HP_EACH (route, routes)
        HP_PUSH(&scratch, &moves, (hp_move){.write = *route, .record = &lender, .site = &site});
    hp_thread thread;
    int64_t result = 0;
    HP_TRY(hp_prepare_to_write_inside(&session->process));
    HP_TRY(hp_session_borrow(session, session->deadline, &thread));
    hp_error *error = hp_write_from_inside(session, &thread, moves.items, moves.count, &result);
    hp_session_give_back(session, &thread);
    if (error && error->code != HOTPATCH_REFUSED)
        return error;
    *is_done = hp_succeeded(error) && result == 0;
    if (*is_done)
        hp_log_moves(moves.items, moves.count, "from inside");
    return NULL;
}

/* Sets `count` to the number of writes that were needed. */
static hp_error *route(hp_session *session, hp_program *program, const hp_record *record,
                       const hp_bridge_header *bridge, size_t *count) {
    hp_routes routes = {0};
    bool is_done = false;
    HP_TRY(hp_routes_to_bridge(program, bridge, &routes));
    *count = routes.count;
    HP_EACH (one, &routes)
        hp_debug("leading a look-up of unwind tables through the bridge, at %#" PRIx64,
                 one->address);
    if (routes.count && can_write_live(program, &routes))
        HP_TRY(write_live(session, record, &routes, &is_done));
    if (!routes.count || is_done)
        return NULL;
    if (session->options.immediate)
        hp_notice(&session->program,
                  "threads are stopped once, to tell the process's unwinders about patches");
    return hp_while_stopped(session, NULL, write_held, &routes);
}

static bool has_new_code(const hp_program *program) {
    HP_EACH (mapping, &program->process->mappings)
        if (mapping->protection & PROT_EXEC && mapping->inode &&
            !hp_module_at(program, mapping->range.start))
            return true;
    return false;
}

/* The linker may have filled a slot from the old export while we were writing. */
static hp_error *route_latecomers(hp_session *session, const hp_record *record,
                                  const hp_bridge_header *bridge) {
    hp_program now = {.arena = session->arena, .process = &session->process};
    size_t count = 0;
    HP_TRY(hp_reload_mappings(&session->process));
    if (!has_new_code(&session->program))
        return route(session, &session->program, record, bridge, &count);
    now.originals = session->program.originals;
    HP_TRY(hp_program_load_modules(&now));
    return route(session, &now, record, bridge, &count);
}

static hp_error *make_bridge(hp_session *session, const hp_record *record,
                             hp_bridge_header *bridge) {
    hp_program *program = &session->program;
    HP_TRY(hp_find_lookups(program, bridge));
    if (!hp_has_lookups(bridge) && session->process.interpreter && !hp_linker_is_idle(program))
        return hp_fail(HOTPATCH_BUSY, "it is still starting, and has no C library yet");
    if (!hp_has_lookups(bridge)) {
        hp_debug("no unwinder is told about the patch: no look-up of the C library's is known");
        return NULL;
    }
    uint64_t near = bridge->calls[0] ? record->header.address : session->process.vdso;
    HP_TRY(hp_map_table_and_code(session, hp_bridge_window(bridge), near, hp_bridge_table_size(),
                                 hp_bridge_code_size(), &bridge->code));
    hp_debug("made the bridge for unwinders at %#" PRIx64, bridge->code);
    HP_TRY(hp_bridge_install(&session->process, bridge));
    return hp_reload_mappings(&session->process);
}

hp_error *hp_connect_unwinders(hp_session *session, const hp_record *record) {
    const hp_header *header = &record->header;
    hp_bridge_header bridge;
    size_t count = 0;
    if (!has_frames(record))
        return NULL;
    HP_TRY(hp_bridge_find(&session->process, &bridge));
    if (!bridge.code)
        HP_TRY(make_bridge(session, record, &bridge));
    if (!bridge.code)
        return NULL;
    hp_range code = {header->address, record->sealed.items[0].range.end};
    HP_TRY(hp_bridge_add(&session->process, &bridge, code, header->frames.start));
    HP_TRY(route(session, &session->program, record, &bridge, &count));
    return count ? route_latecomers(session, record, &bridge) : NULL;
}

/* Sets `code` to that of all patches, unless some of it may run again and meet an exception. */
static hp_error *find_dead_code(hp_session *session, hp_ranges *code) {
    hp_program *program = &session->program;
    const hp_module *executable = hp_executable(program);
    bool catches = executable && hp_image_catches_exceptions(executable->image);
    HP_EACH (record, &session->records) {
        if (!has_frames(*record))
            continue;
        if (catches && (hp_uses_coroutines(program) || hp_may_outlive_revert(session, *record))) {
            hp_debug("the unwinder keeps its bridge: code of %s may yet run",
                     (*record)->header.name.text);
            code->count = 0;
            return NULL;
        }
        HP_PUSH(session->arena, code, (*record)->sealed.items[0].range);
    }
    return NULL;
}

hp_error *hp_disconnect_unwinders(hp_session *session) {
    hp_bridge_header bridge;
    hp_routes routes = {0};
    hp_ranges code = {0};
    HP_EACH (record, &session->records)
        if (has_frames(*record) && ((*record)->is_on || (*record)->header.status.intent ||
                                    (*record)->header.status.has_loaded))
            return NULL;
    HP_TRY(hp_bridge_find(&session->process, &bridge));
    if (!bridge.calls[0])
        return NULL;
    HP_TRY(hp_session_load_modules(session));
    HP_TRY(hp_routes_from_bridge(&session->program, &bridge, &routes));
    if (routes.count)
        HP_TRY(find_dead_code(session, &code));
    if (!code.count)
        return NULL;
    /* Not the whole timeout: the detour is harmless, and the next revert tries again. */
    session->deadline = hp_now() + hp_min(session->options.timeout_ns, HP_SECOND);
    return hp_while_stopped(session, &code, write_held, &routes);
}
