/* Turns the result of a call into the library into a reply and a line in the log. */
#pragma once

#include "daemon/call.h"

/* These two free the error. */
json_t *outcome_of_failure(const call *request, hotpatch_error *error);
/* For the handle's last change, which failed unless the error is NULL. */
json_t *outcome_of_change(const call *request, hotpatch_error *error);

/* A reply that holds the value, and the notices of the handle's last call. It takes the value. */
json_t *outcome_with(const call *request, const char *key, json_t *value);
/* Adds the notices and missing debug files of the handle's last call, and returns the reply. */
json_t *outcome_add_remarks(const call *request, json_t *reply);
