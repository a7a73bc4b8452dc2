#include "commit/hooks.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/attempt.h"
#include "commit/call.h"
#include "commit/earlier_updates.h"
#include "commit/outline.h"
#include "commit/suspended.h"
#include "commit/watch.h"
#include "patch/record/dependencies.h"
#include "patch/request/relation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    CALL_RESOLVER,
    CALL_CONSTRUCTOR,
    CALL_HOOK
} call_kind;

/* The libraries are identified again with the thread in hand: the search may have taken long. */
static hp_error *call_for_load(hp_session *session, const hp_plan *plan, call_kind kind,
                               uint64_t function, int64_t *result) {
    hp_thread thread;
    uint64_t timeout = hp_max(session->options.timeout_ns, HP_SECOND);
    HP_TRY(kind == CALL_RESOLVER ? hp_borrow_for_resolver(session, timeout, &thread)
                                 : hp_borrow_for_call(session, timeout, &thread));
    hp_error *error = hp_recheck_libraries(session);
    if (!error)
        error = hp_require_libraries(session);
    if (!error && kind == CALL_CONSTRUCTOR) {
        plan->record->header.status.preparation = HP_CONSTRUCTING;
        error = hp_record_write_status(&session->process, plan->record);
    }
    if (error) {
        hp_session_give_back(session, &thread);
        return error;
    }
    hp_debug("calling %s on thread %d", hp_describe(&session->program, function), thread.id);
    return hp_call_and_give_back(session, &thread, plan->record, function, kind == CALL_RESOLVER,
                                 result);
}

static hp_error *resolve_ifuncs(hp_session *session, const hp_plan *plan) {
    for (size_t i = 0; i < plan->request.object->symbols.count; i++) {
        const hp_link_symbol *linked = &plan->link.symbols[i];
        int64_t choice = 0;
        if (!linked->binding.is_resolver)
            continue;
        hp_error *error =
            call_for_load(session, plan, CALL_RESOLVER, linked->binding.address, &choice);
        if (error)
            return hp_explain(error, "the IFUNC resolver of %s",
                              plan->request.object->symbols.items[i].name);
        HP_TRY(hp_write_verified(&session->process, plan->link.data + linked->resolved, &choice,
                                 sizeof choice));
    }
    return NULL;
}

/* Constructors with a priority are in .init_array.PRIORITY, and run before those without. */
static uint64_t priority_of(const hp_section *section) {
    static const char prefix[] = ".init_array.";
    return strncmp(section->name, prefix, sizeof prefix - 1) == 0
               ? strtoull(section->name + sizeof prefix - 1, NULL, 10)
               : UINT64_MAX;
}

static int compare_priorities(const void *left, const void *right) {
    const hp_section *a = *(const hp_section *const *)left;
    const hp_section *b = *(const hp_section *const *)right;
    int order = hp_compare(priority_of(a), priority_of(b));
    return order ? order : hp_compare((uintptr_t)a, (uintptr_t)b);
}

static hp_error *run_constructors(hp_session *session, const hp_plan *plan) {
    HP_VECTOR(const hp_section *) sections = {0};
    HP_EACH (section, &plan->request.object->sections)
        if (section->holds_constructors)
            HP_PUSH(session->arena, &sections, section);
    HP_SORT(&sections, compare_priorities);
    HP_EACH (section, &sections) {
        HP_EACH (relocation, &(*section)->relocations) {
            int64_t ignored = 0;
            uint64_t function =
                hp_link_address(&plan->link, (hp_pointer){relocation->symbol, relocation->addend});
            hp_error *error = call_for_load(session, plan, CALL_CONSTRUCTOR, function, &ignored);
            if (error)
                return hp_explain(error, "its constructor");
        }
    }
    return NULL;
}

static hp_error *run_load_hooks(hp_session *session, const hp_plan *plan) {
    HP_EACH (hook, &plan->request.load_hooks) {
        int64_t result = 0;
        hp_error *error =
            call_for_load(session, plan, CALL_HOOK, hp_link_address(&plan->link, *hook), &result);
        if (error)
            return hp_explain(error, "its load hook");
        if ((int32_t)result != 0)
            return hp_refuse("its load hook failed, returning %d", (int32_t)result);
    }
    return NULL;
}

bool hp_patch_needs_calls(const hp_plan *plan) {
    const hp_object *object = plan->request.object;
    if (!object)
        return false;
    for (size_t i = 0; i < object->symbols.count; i++)
        if (plan->link.symbols[i].binding.is_resolver)
            return true;
    HP_EACH (section, &object->sections)
        if (section->holds_constructors)
            return true;
    return plan->request.load_hooks.count || plan->request.unload_hooks.count;
}

hp_error *hp_start_patch(hp_session *session, const hp_plan *plan) {
    hp_record *record = plan->record;
    hp_status *status = &record->header.status;
    if (!hp_patch_needs_calls(plan))
        return NULL;
    if (status->preparation != HP_PREPARED) {
        HP_TRY(resolve_ifuncs(session, plan));
        if (hp_inherits_constructors(session, &plan->request))
            hp_debug("an earlier update has run its constructors");
        else
            HP_TRY(run_constructors(session, plan));
        status->preparation = HP_PREPARED;
        HP_TRY(hp_record_write_status(&session->process, record));
    }
    if (status->has_loaded) {
        hp_notice(&session->program,
                  "the load hooks of %s do not run again, since its unload hooks never ran",
                  record->header.name.text);
        return NULL;
    }
    HP_TRY(run_load_hooks(session, plan));
    status->has_loaded = record->unload_hooks.count > 0;
    return hp_record_write_status(&session->process, record);
}

static bool unload_is_due(const hp_record *record) {
    return !record->is_on && !record->header.status.intent && record->header.status.has_loaded;
}

/* After --immediate, and for sites that a revert does not wait for, threads may still be there. No
 * new one can arrive, so one look at all stacks is enough. */
static hp_error *await_last_thread(hp_session *session, const hp_record *record, uint64_t timeout) {
    hp_ranges code = {0};
    HP_EACH (sealed, &record->sealed)
        HP_PUSH(session->arena, &code, sealed->range);
    session->deadline = hp_now() + timeout;
    return hp_while_stopped(session, &code, NULL, NULL);
}

static hp_error *mark_unloaded(hp_session *session, hp_record *record) {
    record->header.status.has_loaded = false;
    return hp_record_write_status(&session->process, record);
}

/* Sets `can_run` to false if the hook would call into a library that has gone. */
static hp_error *begin_unload(hp_session *session, hp_record *record, bool *can_run) {
    const hp_dependency *newly_lost = NULL;
    HP_TRY(hp_recheck_dependencies(&session->program, record, &newly_lost));
    const hp_dependency *lost = hp_lost_dependency(record, HP_HOLDS_IMPORT);
    *can_run = !lost;
    if (lost)
        hp_notice(&session->program,
                  "the unload hook of %s does not run, since %s has been unloaded",
                  record->header.name.text, lost->path.text);
    /* Noted before the call: a hook that frees must never run twice. */
    return mark_unloaded(session, record);
}

static hp_error *unload(hp_session *session, hp_record *record, uint64_t timeout) {
    HP_TRY(await_last_thread(session, record, timeout));
    HP_TRY(hp_check_no_coroutine_within(session, record));
    HP_EACH (hook, &record->unload_hooks) {
        hp_thread thread;
        int64_t ignored = 0;
        bool can_run = false;
        HP_TRY(hp_borrow_for_call(session, timeout, &thread));
        hp_error *error = begin_unload(session, record, &can_run);
        if (error || !can_run) {
            hp_session_give_back(session, &thread);
            return error;
        }
        hp_debug("calling %s on thread %d", hp_describe(&session->program, *hook), thread.id);
        HP_TRY(hp_call_and_give_back(session, &thread, record, *hook, false, &ignored));
    }
    return NULL;
}

/* A patch that has superseded this one has the same hooks, and its load hooks have just done what
 * this one's unload hooks would undo. Its own unload hooks will do that in the end. The same
 * goes for a patch that this one has failed to supersede. */
static const hp_record *heir_of(const hp_session *session, const hp_record *record) {
    const char *marks = hp_fact_text(record, HP_FACT_REBUILT);
    const char *build = hp_fact_text(record, HP_FACT_BUILD_ID);
    HP_EACH (other, &session->records) {
        const char *others_build = hp_fact_text(*other, HP_FACT_BUILD_ID);
        const char *others_marks = hp_fact_text(*other, HP_FACT_REBUILT);
        if (marks && *marks && build && others_build && strcmp(build, others_build) == 0 &&
            (*other)->is_on && (*other)->header.status.has_loaded &&
            (hp_marks_contain(others_marks, marks) || hp_marks_contain(marks, others_marks)))
            return *other;
    }
    return NULL;
}

static bool was_tried(const hp_session *session, const hp_record *record) {
    HP_EACH (tried, &session->unloads_tried)
        if (*tried == record)
            return true;
    return false;
}

hp_error *hp_run_unload_hooks(hp_session *session, uint64_t timeout) {
    HP_EACH (entry, &session->records) {
        hp_record *record = *entry;
        const char *name = record->header.name.text;
        if (!unload_is_due(record) || was_tried(session, record))
            continue;
        HP_PUSH(session->arena, &session->unloads_tried, record);
        const hp_record *heir = heir_of(session, record);
        if (heir)
            hp_debug("%s takes over the unload hooks of %s", heir->header.name.text, name);
        hp_error *error = heir ? mark_unloaded(session, record) : unload(session, record, timeout);
        if (!error)
            continue;
        if (!hp_succeeded(hp_process_check(&session->process)))
            return hp_explain(error, "the unload hook of %s", name);
        hp_notice(&session->program, "the unload hook of %s has not run %s: %s", name,
                  unload_is_due(record) ? "yet, and the next command on this process tries again"
                                        : "to its end",
                  error->message);
        hp_ignore(error);
    }
    return NULL;
}
