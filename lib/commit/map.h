/* Having a borrowed thread map memory in the target.
 *
 * Code is mapped read-execute from the start, since a process under MDWE may give up that right but
 * never gain it. The calls may run after our death, so none replaces a mapping. */
#pragma once

#include "commit/session.h"

typedef HP_VECTOR(hp_syscall) hp_syscalls;

/* The process may take an address between our look at its mappings and the call. */
#define HP_PLACEMENT_TRIES 16

hp_syscall hp_map_code_call(hp_range range);
hp_syscall hp_protect_call(hp_range range, int protection);
/* Stops at the first call that fails. `result` is then its negative errno, and else 0. */
hp_error *hp_run_mapping_calls(hp_session *session, const hp_syscalls *calls, int64_t *result);
/* The error for such a result; NULL for 0. */
hp_error *hp_mapping_failure(int64_t result);

/* Maps read-only pages, and code just above them, within `window`. */
hp_error *hp_map_table_and_code(hp_session *session, hp_range window, uint64_t near,
                                uint64_t table_size, uint64_t code_size, uint64_t *code);
