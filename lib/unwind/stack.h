/* Is a stopped thread in, or due to return into, code that is about to change? */
#pragma once

#include "program/program.h"
#include "trace/thread.h"

typedef struct {
    hp_ranges functions; /* no frame may be in these */
    hp_ranges interiors; /* no thread may go on from an address in these */
    hp_ranges parking;   /* where gates hold threads */
} hp_zones;

enum {
    HP_BACKTRACE_MAX = 64
};

typedef struct {
    uint64_t obstacle; /* an address in a zone, or 0 */
    bool in_interior;
    bool is_unknown; /* the stack could not be searched, which is never safe */
    bool was_scanned;
    uint64_t frames[HP_BACKTRACE_MAX];
    size_t frame_count;
} hp_verdict;

static inline bool hp_is_blocked(const hp_verdict *verdict) {
    return verdict->obstacle || verdict->is_unknown;
}

typedef struct hp_unwinder hp_unwinder;

/* Indexes the unwind tables, so do it before any thread is stopped. */
hp_error *hp_unwinder_new(hp_program *program, hp_unwinder **unwinder);
/* The zones must be merged. */
void hp_check_stack(hp_unwinder *unwinder, const hp_thread *thread, const hp_zones *zones,
                    hp_verdict *verdict);

/* `exact` is for an interrupted instruction; a return address may lie just past its function. */
void hp_judge_address(const hp_zones *zones, uint64_t address, bool exact, hp_verdict *verdict);
/* Takes every word from `sp` up to `top`, or to the end of its mapping, for a return address.
 * Follows signal frames to other stacks. */
void hp_scan_stack(hp_process *process, uint64_t sp, uint64_t top, const hp_zones *zones,
                   hp_verdict *verdict);
