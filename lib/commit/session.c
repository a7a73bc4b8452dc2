#include "commit/session.h"

#include "base/clock.h"
#include "base/debug.h"
#include "patch/record/occupants.h"
#include "process/loaded.h"
#include "process/scheduling.h"
#include "process/tasks.h"

#include <string.h>

#define FIRST_NAP (200 * HP_US)

hp_error *hp_session_progress(hp_session *session, const char *obstacle) {
    const hotpatch_options *options = &session->options;
    hp_debug_flush();
    if (!options->progress || options->progress(options->context, obstacle))
        return NULL;
    return hp_fail(HOTPATCH_FAILED, "cancelled");
}

hp_error *hp_session_lock(hp_session *session) {
    if (hp_is_in_exec(&session->process))
        return hp_fail(HOTPATCH_BUSY, "it is in the middle of an exec");
    /* The parent's threads would run on through every write. */
    if (hp_borrows_parents_memory(&session->process))
        return hp_fail(HOTPATCH_BUSY, "it runs in its parent's memory, as after vfork");
    uint64_t start = hp_now();
    /* Hundreds may wait, at a high priority, so a long wait is checked less often. */
    for (uint64_t nap = FIRST_NAP; !hp_process_try_lock(&session->process);
         nap = hp_min(nap * 2, hp_now() - start < HP_SECOND ? 10 * HP_MS : 100 * HP_MS)) {
        if (hp_now() - start > session->options.timeout_ns)
            return hp_fail(HOTPATCH_BUSY, "another hotpatch request is still at work on it");
        if (nap == FIRST_NAP)
            hp_debug("waiting for the lock on the process, which another request holds");
        HP_TRY(hp_session_progress(session, NULL));
        hp_sleep(nap);
    }
    return NULL;
}

/* Such a child would run on through every write. Most exist only until they call exec. */
static hp_error *await_sole_use_of_memory(hp_session *session) {
    uint64_t deadline = hp_now() + session->options.timeout_ns;
    for (pid_t child = 0; (child = hp_find_child_in_memory(&session->process));) {
        const char *obstacle = hp_format(
            session->arena, "its child %d shares its memory, and is not one of its threads", child);
        if (hp_now() > deadline)
            return hp_fail(HOTPATCH_BUSY, "%s", obstacle);
        HP_TRY(hp_session_progress(session, obstacle));
        hp_sleep(10 * HP_MS);
    }
    return NULL;
}

static hp_error *open_process(hp_session *session, pid_t pid) {
    session->program = (hp_program){.arena = session->arena, .process = &session->process};
    HP_TRY(hp_process_open(session->arena, pid, session->options.owner, &session->process));
    session->process.ignore_seccomp = session->options.ignore_seccomp;
    session->process.timeout = hp_max(session->options.timeout_ns, HP_SECOND);
    return NULL;
}

hp_error *hp_session_open(hp_session *session, pid_t pid) {
    HP_TRY(open_process(session, pid));
    return hp_session_refresh(session);
}

hp_error *hp_session_open_locked(hp_session *session, pid_t pid) {
    HP_TRY(open_process(session, pid));
    hp_avoid_busy_processors(&session->process);
    hp_sleep_precisely(&session->process);
    HP_TRY(hp_session_lock(session));
    HP_TRY(await_sole_use_of_memory(session));
    return hp_session_refresh(session);
}

hp_error *hp_session_refresh(hp_session *session) {
    HP_TRY(hp_reload_mappings(&session->process));
    HP_TRY(hp_records_read(&session->process, &session->records));
    HP_TRY(hp_session_index_records(session));
    hp_forget_generated_code(&session->program);
    bool has_marks = false;
    HP_EACH (record, &session->records) {
        if (!hp_has_occupants(*record) || !((*record)->is_on || (*record)->header.status.intent))
            continue;
        HP_TRY(hp_session_load_modules(session));
        hp_mark_evicted(&session->program, *record);
        has_marks = true;
    }
    return has_marks ? hp_session_index_records(session) : NULL;
}

static hp_error *index_variables(hp_program *program, const hp_record *record) {
    const hp_header *header = &record->header;
    for (size_t i = 0; i < record->facts.count; i++) {
        const hp_fact *fact = &record->facts.items[i];
        if (fact->kind != HP_FACT_VARIABLE || !hp_covers(header->region, fact->range))
            continue;
        bool has_type = i + 1 < record->facts.count && fact[1].kind == HP_FACT_TYPE;
        hp_symbol symbol = {fact->range.start, hp_size(fact->range), fact->value.text,
                            .type = STT_OBJECT, .is_local = true};
        HP_PUSH(program->arena, &program->patch_variables,
                (hp_patch_variable){symbol, header->name.text, has_type ? fact[1].value.text : NULL,
                                    .is_constant = fact->range.end > header->address});
    }
    return NULL;
}

hp_error *hp_session_index_records(hp_session *session) {
    hp_program *program = &session->program;
    program->additions.count = program->originals.count = 0;
    /* Places point into the earlier list, so its memory is not used again. */
    memset(&program->patch_variables, 0, sizeof program->patch_variables);
    HP_EACH (entry, &session->records) {
        const hp_record *record = *entry;
        const hp_header *header = &record->header;
        const hp_sealed *code = &record->sealed.items[0];
        hp_addition addition = {header->region, header->name.text, record->functions,
                                .frames = {0}};
        HP_TRY(hp_frames_of_bytes(session->arena,
                                  code->copy.bytes + (header->frames.start - code->range.start),
                                  header->frames, &addition.frames));
        HP_PUSH(session->arena, &program->additions, addition);
        if (record->is_on)
            HP_TRY(index_variables(program, record));
        for (size_t i = 1; i < record->sealed.count; i++)
            HP_PUSH(
                session->arena, &program->additions,
                (hp_addition){.range = record->sealed.items[i].range, .name = header->name.text});
        HP_EACH (site, &record->sites)
            if ((record->is_on || header->status.intent) &&
                hp_site_is_mapped(&session->process, site))
                HP_PUSH(session->arena, &program->originals,
                        (hp_original){hp_span(site->address, site->size), site->original});
    }
    HP_SORT(&program->originals, hp_compare_starts);
    return NULL;
}

hp_error *hp_session_load_modules(hp_session *session) {
    if (session->program.decoder)
        return NULL;
    HP_TRY(hp_program_load_modules(&session->program));
    for (size_t i = 0; i < session->options.debug_file_count; i++)
        HP_TRY(hp_program_add_debug_file(&session->program, session->options.debug_files[i]));
    return NULL;
}

hp_error *hp_session_load_unwinder(hp_session *session) {
    HP_TRY(hp_session_load_modules(session));
    return session->unwinder ? NULL : hp_unwinder_new(&session->program, &session->unwinder);
}

void hp_session_note_pause(hp_session *session, uint64_t pause, uint64_t window) {
    session->report.pause_ns = hp_max(session->report.pause_ns, pause);
    session->report.window_ns = hp_max(session->report.window_ns, window);
}

hp_error *hp_session_borrow_if(hp_session *session, hp_thread_filter *accept, void *context,
                               uint64_t deadline, hp_thread *thread) {
    HP_TRY(hp_borrow(&session->process, accept, context, deadline, thread));
    session->borrowed_at = hp_now();
    return NULL;
}

hp_error *hp_session_borrow(hp_session *session, uint64_t deadline, hp_thread *thread) {
    return hp_session_borrow_if(session, NULL, NULL, deadline, thread);
}

void hp_session_give_back(hp_session *session, hp_thread *thread) {
    hp_thread_release(&session->process, thread, hp_now() + HP_SECOND);
    uint64_t held = hp_now() - session->borrowed_at;
    hp_session_note_pause(session, held, held);
}
