/* `unit`, `exe` and `all` in place of a process ID. */
#pragma once

#include "daemon/call.h"

/* How many of the four ways to name targets the parameters use. */
int targets_count_ways(const json_t *parameters);
/* Runs the method for each target. */
json_t *targets_answer(const call_method *method, call *request);
/* Whether the process has a patch of this name, or with NULL any; or may have, but is not to be
 * read just now. */
bool targets_holds_patch(pid_t pid, const hotpatch_owner *owner, const char *name);
