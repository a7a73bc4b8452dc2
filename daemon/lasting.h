/* Brings an installed patch to the processes that lack it. */
#pragma once

#include "daemon/call.h"
#include "daemon/store.h"

#include <hotpatch/view.h>

typedef struct {
    call *request; /* with the options to apply it with */
    const store *patches;
    const json_t *entry;
    const void *patch;
    size_t size;
    /* An operator asks, so earlier reverts and failures do not count. */
    bool is_ordered;
} lasting;

/* The results, as from crowd_run. */
json_t *lasting_spread(lasting *self, const json_t *pids);
/* Whether the daemon should, by itself, apply the patch to this process now. */
bool lasting_is_due(const store *patches, const json_t *entry, hotpatch_view *view, pid_t pid);
