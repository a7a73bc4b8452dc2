/* How a process has ended that is not our child. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum {
    ENDING_UNKNOWN = -1
};

/* Whether a pidfd keeps the status once the parent has collected it, as from Linux 6.15. The first
 * call tries that on a child. */
bool endings_are_kept(void);
/* The status as from wait(), or ENDING_UNKNOWN. The pidfd must have become readable. */
int endings_read(int pidfd, pid_t pid);
/* Whether this signal comes from a fault or a failed check, and not from whoever ends a process. */
bool endings_is_crash(int signal);
/* Opens a perf event that takes a sample whenever such a signal kills a process on this processor.
 * The sample has the process ID and the raw fields of the tracepoint, and it has the clock of the
 * ring that it joins. Returns -1 on failure. */
int endings_open_sampler(int processor);
