/* What `stale` and `upgrade` print. */
#pragma once

#include "client/ctl/command.h"

/* Whether this is the result of one of those two. */
bool updates_concern(const command *request, const json_t *result);
void updates_print(const command *request, const json_t *result);
