/* Takes one patch off some of the processes that hold it, without being asked by a caller. */
#pragma once

#include "daemon/call.h"

#define RETRACTION_ANY_TIME INT64_C(-1)

typedef struct {
    const call *request;
    const char *hash;
    const json_t *options; /* the interface's Options that it was applied with; may be NULL */
    /* Is asked first with RETRACTION_ANY_TIME, and if that holds, with the second in which the
     * process's patch was applied. */
    bool (*is_due)(const void *context, pid_t pid, int64_t applied_at);
    const void *context;
    json_t *results; /* optional: an array that gets the interface's Result for each process */
} retraction;

/* False if a process that is due may still hold the patch. */
bool retraction_run(const retraction *job);
/* Stops no thread. Sets `applied_at` to 0 if the process lacks the patch. */
hotpatch_error *retraction_applied_at(pid_t pid, const char *hash, int64_t *applied_at);
