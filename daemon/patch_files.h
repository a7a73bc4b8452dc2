/* The two methods that are about a patch file, and change no process. */
#pragma once

#include "daemon/call.h"

json_t *inspect_answer(call *request);
json_t *pack_answer(call *request);
