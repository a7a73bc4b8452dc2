/* Methods that show what a process, or its core file, holds. */
#pragma once

#include "daemon/call.h"

json_t *looking_verify(call *request);
json_t *looking_list_core(call *request);
json_t *looking_get(call *request);
json_t *looking_disassemble(call *request);
