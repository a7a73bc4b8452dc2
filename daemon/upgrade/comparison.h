/* Has hotpatch-build make the patch for a replaced module, without privileges and under limits. */
#pragma once

#include "daemon/call.h"

/* `key` is that of the inputs of one of the process's modules. Returns an error reply, or a reply
 * with the `patch` in base64 and its `warnings`. NULL if the process no longer has such a module.
 */
json_t *comparison_run(const call *request, pid_t pid, const char *key);
