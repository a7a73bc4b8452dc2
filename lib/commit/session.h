/* One request's view of one process. */
#pragma once

#include "patch/record/record.h"
#include "unwind/stack.h"

typedef struct {
    hp_arena *arena;
    hotpatch_options options;
    hp_process process;
    hp_program program;
    hp_records records; /* oldest first */
    hp_unwinder *unwinder;
    uint64_t deadline;
    uint64_t borrowed_at;
    hotpatch_report report;
} hp_session;

/* With `exclusive`, waits for its turn among all who change this process. */
hp_error *hp_session_open(hp_session *session, pid_t pid, bool exclusive);
hp_error *hp_session_take_turn(hp_session *session);
/* Reads the mappings and records again. */
hp_error *hp_session_refresh(hp_session *session);
/* Tells the symbol and unwind tables about the records. */
hp_error *hp_session_index_records(hp_session *session);
hp_error *hp_session_load_modules(hp_session *session);
hp_error *hp_session_load_unwinder(hp_session *session);
/* Passes on what is in the way, which may be NULL, and fails if the caller has cancelled. */
hp_error *hp_session_progress(hp_session *session, const char *obstacle);
/* A borrowed thread counts towards the reported pause. `accept` is given the session. */
hp_error *hp_session_borrow(hp_session *session, hp_thread_filter *accept, uint64_t deadline,
                            hp_thread *thread);
void hp_session_give_back(hp_session *session, hp_thread *thread);
void hp_session_note_pause(hp_session *session, uint64_t pause, uint64_t window);
