/* The methods Stale and Upgrade. They choose their targets themselves. */
#pragma once

#include "daemon/call.h"

json_t *stale_answer(call *request);
json_t *upgrade_answer(call *request);
