/* One request's view of one process. */
#pragma once

#include "patch/record/record.h"
#include "runtime/libc.h"
#include "unwind/stack.h"

typedef struct {
    hp_arena *arena;
    hotpatch_options options;
    hp_process process;
    hp_program program;
    hp_records records;       /* oldest first */
    hp_records unloads_tried; /* a request waits only once to run a patch's unload hooks */
    hp_unwinder *unwinder;    /* NULL until it is needed */
    hp_libc *libc;            /* NULL until a hook needs a thread */
    uint64_t deadline;        /* when the current search for a safe point or thread ends */
    uint64_t borrowed_at;
    hotpatch_report report;
} hp_session;

/* For reading: another request may change the process meanwhile. */
hp_error *hp_session_open(hp_session *session, pid_t pid);
/* For changing: it takes the process's lock before it reads anything. */
hp_error *hp_session_open_locked(hp_session *session, pid_t pid);
/* Waits up to the timeout for the lock that every request takes before it changes the process. */
hp_error *hp_session_lock(hp_session *session);
/* Reads the mappings and records again. */
hp_error *hp_session_refresh(hp_session *session);
/* Tells the symbol and unwind tables about the records. */
hp_error *hp_session_index_records(hp_session *session);
hp_error *hp_session_load_modules(hp_session *session);
hp_error *hp_session_load_unwinder(hp_session *session);
/* Tells the caller what the request is waiting for, if anything. Fails if it has cancelled. */
hp_error *hp_session_progress(hp_session *session, const char *obstacle);
/* The time for which a thread is borrowed counts towards the reported pause. */
hp_error *hp_session_borrow_if(hp_session *session, hp_thread_filter *accept, void *context,
                               uint64_t deadline, hp_thread *thread);
hp_error *hp_session_borrow(hp_session *session, uint64_t deadline, hp_thread *thread);
void hp_session_give_back(hp_session *session, hp_thread *thread);
void hp_session_note_pause(hp_session *session, uint64_t pause, uint64_t window);
