/* The selectors `unit`, `exe` and `all`, which a call may give in place of a process ID. */
#pragma once

#include "daemon/call.h"

/* How many of `pid` and the selectors the parameters have. */
int selectors_count(const json_t *parameters);
/* Runs the method on each process that the call's selector chooses. */
json_t *selectors_answer(const call_method *method, call *request);
