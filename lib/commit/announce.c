/* Debuggers follow a chain of link-map namespaces that glibc 2.35 and later keep for them alone. A
 * patch joins it as a namespace of one library, whose file holds its names and unwind tables. The
 * dynamic linker's own lists are not touched. */
#include "commit/announce.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/symbol_files.h"
#include "runtime/linker.h"

#include <assert.h>
#include <link.h>
#include <string.h>

enum {
    MAX_NAMESPACES = 4096
};

/* As struct r_debug_extended and the public part of struct link_map, with the target's pointers. */
typedef struct {
    uint64_t version, map, breakpoint, state, interpreter, next;
    uint64_t bias, name, dynamic, next_map, previous_map;
    char path[296];
} announcement;

static_assert(sizeof(announcement) == sizeof((hp_control){0}.debugger_storage), "stored format");

static hp_error *do_without(hp_session *session, hp_error *why) {
    hp_notice(&session->program, "debuggers will not know the patch's names: %s", why->message);
    hotpatch_error_free(why);
    return NULL;
}

/* Stores from inside, because dlmopen may be walking or extending the chain. */
static hp_error *join_chain(hp_session *session, const hp_record *record, uint64_t first) {
    hp_process *process = &session->process;
    uint64_t own = HP_CONTROL_FIELD(record, debugger_storage);
    uint64_t last = first;
    announcement found = {0};
    for (int steps = 0; steps < MAX_NAMESPACES && last != own; steps++, last = found.next) {
        HP_TRY(hp_read(process, last, &found, offsetof(announcement, bias)));
        if (!found.next)
            break;
    }
    uint32_t version = 0;
    HP_TRY(hp_read(process, first, &version, sizeof version));
    const hp_step steps[] = {
        {HP_STEP_STORE, .store = {first, UINT32_MAX, version, hp_max(version, 2)}},
        {HP_STEP_STORE, .store = {last + offsetof(announcement, next), UINT64_MAX, 0, own}},
    };
    hp_thread thread;
    int64_t result = 0;
    if (last == own)
        return NULL;
    hp_debug("adding the patch's symbol file to the list that debuggers read");
    HP_TRY(hp_session_borrow(session, hp_now() + HP_SECOND, &thread));
    hp_error *error =
        hp_run_writer(process, &thread, hp_workspace_of(record), steps, HP_COUNT(steps), &result);
    hp_session_give_back(session, &thread);
    if (!error && result)
        error = hp_refuse("the process was changing its namespaces");
    return error && error->code == HOTPATCH_REFUSED ? do_without(session, error) : error;
}

hp_error *hp_announce_to_debuggers(hp_session *session, hp_record *record) {
    hp_program *program = &session->program;
    const char *directory = session->options.symbol_directory;
    uint64_t first = hp_debugger_interface(program);
    const hp_module *linker = hp_module_at(program, first);
    /* The chain came with glibc 2.35, as _dl_find_object did. */
    if (!directory || record->header.status.is_announced || !linker || !linker->is_interpreter ||
        !hp_runtime_function(program, "_dl_find_object"))
        return NULL;
    uint64_t own = HP_CONTROL_FIELD(record, debugger_storage);
    announcement entry;
    HP_TRY(hp_read(&session->process, first, &entry, offsetof(announcement, bias)));
    entry = (announcement){2,
                           own + offsetof(announcement, bias),
                           entry.breakpoint,
                           RT_CONSISTENT,
                           entry.interpreter,
                           .name = own + offsetof(announcement, path)};
    const char *path = hp_symbol_file_path(session, session->process.pid, record);
    hp_error *error = memccpy(entry.path, path, 0, sizeof entry.path)
                          ? hp_leave_symbol_file(session, record, path)
                          : hp_refuse("%s is too long", path);
    if (error)
        return do_without(session, error);
    /* Noted first: once in the chain, the entry is never written again. */
    record->header.status.is_announced = true;
    HP_TRY(hp_record_write_status(&session->process, record));
    HP_TRY(hp_write_verified(&session->process, own, &entry, sizeof entry));
    return join_chain(session, record, first);
}
