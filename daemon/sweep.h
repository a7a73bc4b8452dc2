/* A forked process that gives the installed patches to those who lack them, and exits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef enum {
    SWEEP_NEWCOMERS,
    SWEEP_RETRIES,
    SWEEP_ALL,
    SWEEP_ALL_AFRESH, /* the store has changed, so what is wrong with it is logged too */
} sweep_kind;

enum {
    SWEEP_EXIT_RETRY = 10
};

/* `pids` are the newcomers. Exits with SWEEP_EXIT_RETRY if a retry is to come. SIGTERM, which must
 * be blocked, keeps it from turning to further processes. */
_Noreturn void sweep_run(const char *store_path, sweep_kind kind, const pid_t *pids, size_t count);
