/* The `edits` of a call, as the library takes them. */
#pragma once

#include "daemon/call.h"

typedef enum {
    EDITS_SET,
    EDITS_REDIRECT
} edits_verb;

/* Applies them to the call's process. */
hotpatch_error *edits_apply(const call *request, edits_verb verb);
/* Makes a patch file of them, which the caller frees. Native edits are pinned to the build that
 * `pid` runs. */
hotpatch_error *edits_pack(const call *request, edits_verb verb, pid_t pid, void **patch,
                           size_t *size);
