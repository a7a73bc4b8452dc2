/* Prints the deadlines and suspensions of a reply. Each prints nothing where there are none. */
#pragma once

#include "client/ctl/command.h"

/* For a change that was made with --for. */
void limits_print_deadline(const command *request, const json_t *result);
/* These two are parts of `status`. */
void limits_print_patch(const json_t *patch);
void limits_print_expiries(const json_t *expiries);
