/* How workers and sweeps tell the vigil which installed patch a process would die of: the one that
 * was installed last, of those that it holds. Without a vigil, these do nothing. */
#pragma once

#include "daemon/store/suspensions.h"

#include <hotpatch/view.h>

enum {
    WITNESS_HASH_SIZE = 65,
    WITNESS_NAME_SIZE = 256
};

/* One datagram, which is cut off after the program's path. A pidfd comes with it, unless the hash
 * is empty: then the process holds no installed patch. */
typedef struct {
    pid_t pid;
    uint64_t seen_at; /* from hp_now, so that a report that was delayed can be told */
    enum {
        WITNESS_ATTEMPT, /* it is about this patch alone; the other two consider all */
        WITNESS_CHANGE,
        WITNESS_SIGHT
    } occasion;
    int64_t order;
    char hash[WITNESS_HASH_SIZE], name[WITNESS_NAME_SIZE];
    suspension_scope scope;
} witness_report;

/* For the vigil, before it forks any of them. `knows` is called in the forked process, and tells
 * whether the vigil needed no such report at the time of the fork. */
void witness_report_to(int fd, bool (*knows)(void *context, const witness_report *report),
                       void *context);

/* Comes before the patch is applied, since its hook or its first call may be the end. */
void witness_attempt(const json_t *entry, pid_t pid);
/* Comes after any change, or attempt at one. */
void witness_change(const char *store_path, pid_t pid);
/* For a sweep, which finds the forks of patched processes and those that an earlier daemon patched.
 */
void witness_sight(const json_t *entries, hotpatch_view *view, pid_t pid);
