/* Functions that run in the target around a commit. */
#pragma once

#include "commit/session.h"
#include "patch/plan/plan.h"

/* Resolves IFUNCs, registers unwind tables, and runs constructors and load hooks. */
hp_error *hp_start_patch(hp_session *session, const hp_plan *plan);
/* For every patch that is off and has not been told. */
hp_error *hp_run_unload_hooks(hp_session *session);

hp_error *hp_announce_to_debuggers(hp_session *session, hp_record *record);

/* Calls a function on a thread that holds no lock of the C library's, while the others run. */
hp_error *hp_call_in_target(hp_session *session, const hp_record *record, uint64_t function,
                            uint64_t first, uint64_t second, int64_t *result);
/* The address of an export, or of a static program's own copy; 0 if there is none. */
uint64_t hp_runtime_function(hp_program *program, const char *name);
