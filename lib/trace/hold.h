/* Tells the host program for how long threads of a target may stay attached.
 *
 * A tracer that is stopped or stuck keeps its tracees frozen, and cannot notice that itself. So the
 * tracing code takes a lease before it attaches, and renews it during each deliberate long wait.
 * hotpatchd has the kernel kill a worker whose lease runs out. */
#pragma once

#include <stdint.h>

/* `deadline` is in hp_now() time, or 0 when no thread is attached any more. The observer runs while
 * threads are held, so it must not block. */
typedef void hp_hold_observer(uint64_t deadline);

/* There is one observer for the whole process. NULL removes it. */
void hp_hold_observe(hp_hold_observer *observer);

/* Threads are attached, or about to be, and the next renewal or the end comes within `allowance`
 * nanoseconds. It never shortens the lease. */
void hp_hold_renew(uint64_t allowance);
/* No thread is attached any more. Calls do not nest. */
void hp_hold_end(void);
