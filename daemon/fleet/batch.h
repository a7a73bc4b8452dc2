/* Runs one job on many processes: a short-lived worker for each, several at a time. */
#pragma once

#include "daemon/fleet/search.h"

typedef struct {
    /* Picks the targets. A finding may have the process's `command`, and in `skip` a reason to list
     * the process but leave it alone. */
    search_look *look;
    /* Runs in the target's worker. Returns a reply, or NULL if there is nothing to do after all. */
    json_t *(*work)(void *context, pid_t pid);
    /* Optional: is told of a worker that ended without a reply. */
    void (*lost)(void *context, pid_t pid, const char *why);
    void *context;
    /* Search again afterwards, for children that a target forked before it was changed. */
    bool follows_forks;
} batch_job;

/* Returns the interface's Result for each target, sorted by process ID, or NULL if it cannot
 * search. `pids` is as for search_run. */
json_t *batch_run(call *request, const batch_job *job, const json_t *pids);
/* Takes the results and makes a reply of them: an error with their highest code, if any failed. */
json_t *batch_reply(json_t *results);
/* Concatenates the lists that the reply's results have under this key, and adds that to the reply.
 */
void batch_merge(json_t *reply, const char *key);
/* For `work`: a reply that says why this target is left alone. */
json_t *batch_skip(const char *why);
