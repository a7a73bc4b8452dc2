#include "commit/hooks.h"

#include <string.h>

static hp_error *resolve_ifuncs(hp_session *session, const hp_plan *plan) {
    for (size_t i = 0; i < plan->request.object->symbols.count; i++) {
        const hp_link_symbol *linked = &plan->link.symbols[i];
        int64_t choice = 0;
        if (!linked->binding.is_resolver)
            continue;
        HP_TRY(hp_call_in_target(session, plan->record, linked->binding.address, 0, 0, &choice));
        HP_TRY(hp_write_verified(&session->process, plan->link.data + linked->resolved, &choice,
                                 sizeof choice));
    }
    return NULL;
}

static hp_error *run_constructors(hp_session *session, const hp_plan *plan) {
    HP_EACH (section, &plan->request.object->sections) {
        if (!section->holds_constructors)
            continue;
        HP_EACH (relocation, &section->relocations) {
            int64_t ignored = 0;
            uint64_t function =
                hp_link_address(&plan->link, (hp_pointer){relocation->symbol, relocation->addend});
            HP_TRY(hp_call_in_target(session, plan->record, function, 0, 0, &ignored));
        }
    }
    return NULL;
}

static bool wants_backtraces(const hp_plan *plan) {
    HP_EACH (symbol, &plan->request.object->symbols)
        if (symbol->is_undefined && strcmp(symbol->name, "backtrace") == 0)
            return true;
    HP_EACH (planned, &plan->sites) {
        if (!planned->place.module)
            continue;
        HP_EACH (import, hp_module_imports(planned->place.module))
            if (strcmp(import->name, "backtrace") == 0 && !import->is_defined_here)
                return true;
    }
    return false;
}

/* glibc loads the unwinder at the first backtrace(), which is too late to tell it about the patch.
 * So that first call is made now, where the program is about to make it anyway. */
static hp_error *load_unwinder(hp_session *session, const hp_plan *plan, uint64_t *registrar) {
    uint64_t backtrace = hp_runtime_function(&session->program, "backtrace");
    int64_t ignored = 0;
    if (!backtrace || session->process.has_seccomp || !wants_backtraces(plan))
        return NULL;
    HP_TRY(hp_call_in_target(session, plan->record, backtrace,
                             HP_CONTROL_FIELD(plan->record, outcome.result), 1, &ignored));
    HP_TRY(hp_reload_mappings(&session->process));
    hp_program now = {.arena = session->arena, .process = &session->process};
    HP_TRY(hp_program_load_modules(&now));
    *registrar = hp_runtime_function(&now, "__register_frame_info");
    return NULL;
}

/* Without this an exception that meets the patch's frames aborts the process. */
static hp_error *register_frames(hp_session *session, const hp_plan *plan) {
    hp_record *record = plan->record;
    uint64_t registrar = hp_runtime_function(&session->program, "__register_frame_info");
    int64_t ignored = 0;
    /* The unwinder fills its storage. To hand it over twice would tie its list in a loop. */
    if (record->control.unwinder_storage[0] || !hp_size(record->header.frames))
        return NULL;
    if (!registrar && plan->request.object)
        HP_TRY(load_unwinder(session, plan, &registrar));
    if (!registrar)
        return NULL;
    hp_error *error = hp_call_in_target(session, record, registrar, record->header.frames.start,
                                        HP_CONTROL_FIELD(record, unwinder_storage), &ignored);
    return error ? hp_explain(error, "cannot register the patch's unwind tables") : NULL;
}

hp_error *hp_start_patch(hp_session *session, const hp_plan *plan) {
    hp_record *record = plan->record;
    hp_status *status = &record->header.status;
    if (!record->header.stack_top)
        return NULL;
    HP_TRY(register_frames(session, plan));
    if (plan->request.object)
        HP_TRY(hp_announce_to_debuggers(session, record));
    if (plan->request.object && !status->is_prepared) {
        HP_TRY(resolve_ifuncs(session, plan));
        HP_TRY(run_constructors(session, plan));
        status->is_prepared = true;
    }
    HP_EACH (hook, &plan->request.load_hooks) {
        int64_t result = 0;
        hp_error *error =
            hp_call_in_target(session, record, hp_link_address(&plan->link, *hook), 0, 0, &result);
        if (error)
            error = hp_explain(error, "its load hook");
        else if ((int32_t)result != 0)
            error = hp_refuse("its load hook failed, returning %d", (int32_t)result);
        if (error)
            return hp_first_error(error, hp_record_write_status(&session->process, record));
    }
    status->has_loaded = record->unload_hooks.count > 0;
    return hp_record_write_status(&session->process, record);
}

hp_error *hp_run_unload_hooks(hp_session *session) {
    HP_EACH (entry, &session->records) {
        hp_record *record = *entry;
        if (record->is_on || record->header.status.intent || !record->header.status.has_loaded)
            continue;
        /* Noted first: a hook that frees must never run twice. */
        record->header.status.has_loaded = false;
        HP_TRY(hp_record_write_status(&session->process, record));
        HP_EACH (hook, &record->unload_hooks) {
            int64_t ignored = 0;
            HP_TRY(hp_call_in_target(session, record, *hook, 0, 0, &ignored));
        }
    }
    return NULL;
}
