/* One job for many processes: a short-lived worker for each, several at a time. */
#pragma once

#include "daemon/call.h"
#include "daemon/survey.h"

typedef struct {
    /* Picks the targets. A finding may have a `command`, and in `skip` a reason to leave it be. */
    survey_look *look;
    /* Runs in the target's worker. A reply, or NULL if there turns out to be nothing to do. */
    json_t *(*work)(void *context, pid_t pid);
    /* Optional: hears of a worker that ended without a reply. */
    void (*lost)(void *context, pid_t pid, const char *why);
    void *context;
    /* To look again afterwards, for children that a target forked before its turn came. */
    bool follows_forks;
} crowd_job;

/* The interface's Result for each target, by process ID; NULL if none could be looked for. `pids`
 * is as for survey_run. The request gives the deadline, and hears of progress. */
json_t *crowd_run(const call *request, const crowd_job *job, const json_t *pids);
/* A reply with these results, which it takes: an error of the highest code among them, if any. */
json_t *crowd_reply(json_t *results);
/* Adds to the reply the lists that its results have under this key, as one. */
void crowd_gather(json_t *reply, const char *key);
/* For `work`: a reply that says why this target is left alone. */
json_t *crowd_skip(const char *why);
