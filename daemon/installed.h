/* The methods about installed patches. */
#pragma once

#include "daemon/call.h"

json_t *installed_add(call *request);
json_t *installed_remove(call *request);
json_t *installed_status(call *request);
/* The interface's Installed, without its processes. */
json_t *installed_describe(const json_t *entry);
