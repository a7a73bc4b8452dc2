/* Goes through many processes to find those of interest. A child process does the looking, because
 * even a read of a process's memory blocks for ever if a file system that backs it hangs. */
#pragma once

#include "daemon/call.h"

#define SEARCH_TIMEOUT_MS 5000
#define SEARCH_STALLED "it could not be examined in time; a file system that it uses may hang"

/* Runs in the child. Returns a finding, which is any object, or NULL to pass the process over. */
typedef json_t *search_look(void *context, pid_t pid);

typedef struct {
    search_look *look;
    void *context;
    int timeout_ms;      /* for one process, even if the look is not blocked */
    const call *request; /* whose cancellation ends a stalled search; may be NULL */
} search_job;

/* Looks at the processes in `pids`, or at all if that is NULL, but never at a hotpatchd. Returns
 * the findings, each with its `pid` added, or NULL if it cannot search. A process whose look hung
 * or crashed gets a finding with `stalled`. */
json_t *search_run(const search_job *job, const json_t *pids);
/* The same, but it also looks at the daemon that this worker belongs to, unless that is private. */
json_t *search_with_service(const search_job *job, const json_t *pids);
