/* The selectors, which a call may give in place of a process ID: `pids`, `exe`, `all`, and those of
 * groups.h. */
#pragma once

#include "daemon/call.h"

/* A restricted caller must not learn what others' processes run, so gets one reason for both. */
#define SELECTORS_NOT_YOURS "it is not yours, or runs another program"

/* How many of `pid` and the selectors the parameters have. */
int selectors_count(const json_t *parameters);
/* The name of a selector whose value is out of range, or NULL. */
const char *selectors_out_of_range(const json_t *parameters);
/* The call's `pids`, or NULL. */
const json_t *selectors_listed(const json_t *parameters);
/* A new array of the call's `pid` or `pids`, or NULL if it has neither. */
json_t *selectors_named(const call *request);
/* Why the call's group or `exe` leaves the process out, or NULL. */
const char *selectors_mismatch(const call *request, pid_t pid);
/* Runs the method on each process that the call's selector chooses. */
json_t *selectors_answer(const call_method *method, call *request);
