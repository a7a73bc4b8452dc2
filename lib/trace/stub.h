/* The steps that all stubs share: sending a borrowed thread in, waiting, and restoring it. For the
 * files of trace/ alone; others use trace/borrow.h. */
#pragma once

#include "trace/borrow.h"

typedef struct hp_stub_run hp_stub_run;

struct hp_stub_run {
    hp_process *process;
    hp_thread *thread;
    hp_thread_state saved; /* what we restore when the stub is done */
    hp_buffer code;
    hp_stub stub;
    hp_workspace workspace; /* of a long stub */
    uint64_t deadline;      /* of a long stub */
    /* If set, the thread stops at each system call's entry and exit, and this is called there. */
    hp_error *(*at_syscall)(hp_stub_run *run);
    siginfo_t last_signal; /* the last one that was passed on to the thread */
};

/* Saves the thread's state in `run`. The caller then emits a stub into `code`, at this address. */
hp_error *hp_stub_begin(hp_process *process, hp_thread *thread, hp_arena *arena, uint64_t address,
                        hp_stub_run *run);
/* Runs a writer or call stub to its end, and restores the thread. */
hp_error *hp_stub_run_long(hp_stub_run *run, int64_t *result);
