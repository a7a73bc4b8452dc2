/* `unit`, `exe` and `all` in place of a process ID. */
#pragma once

#include "daemon/call.h"

/* How many of the four ways to name targets the parameters use. */
int targets_count_ways(const json_t *parameters);
/* Runs the method for each target. */
json_t *targets_answer(const call_method *method, call *request);
