/* The selectors `unit`, `exe` and `all`, which a call may give in place of a process ID. */
#pragma once

#include "daemon/call.h"

/* A restricted caller must not learn what others' processes run, so gets one reason for both. */
#define SELECTORS_NOT_YOURS "it is not yours, or runs another program"

/* How many of `pid` and the selectors the parameters have. */
int selectors_count(const json_t *parameters);
/* Why the call's `unit` or `exe` leaves the process out, or NULL. */
const char *selectors_mismatch(const call *request, pid_t pid);
/* Runs the method on each process that the call's selector chooses. */
json_t *selectors_answer(const call_method *method, call *request);
