/* A sweep is a forked process that applies the installed patches wherever they are missing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef enum {
    SWEEP_EXPIRED,   /* it applies nothing, and reverts the changes whose time is up */
    SWEEP_NEWCOMERS, /* processes that have just started or loaded code */
    SWEEP_RETRIES,   /* processes where an earlier try failed */
    SWEEP_ALL,
    SWEEP_ALL_AFRESH, /* the store may have changed: also migrate it, and log its problems */
} sweep_kind;

enum {
    SWEEP_EXIT_RETRY = 10
};

/* `pids` are the newcomers. Returns the exit code, which is SWEEP_EXIT_RETRY if a retry is pending.
 * It needs watchdog_fork. SIGTERM must be blocked; once it is pending, no further worker starts. */
int sweep_run(const char *store_path, sweep_kind kind, const pid_t *pids, size_t count);
