/* Is a stopped thread in, or due to return into, code that is about to change? */
#pragma once

#include "program/program.h"
#include "trace/thread.h"

/* The code that threads must be out of. */
typedef struct {
    hp_ranges functions; /* no frame may be in these */
    hp_ranges interiors; /* overwritten bytes after a site's first: no thread may go on from one */
    hp_ranges parking;   /* the code in which gates make threads wait */
} hp_zones;

enum {
    HP_BACKTRACE_MAX = 64
};

typedef struct {
    uint64_t obstacle;    /* the innermost address that lies in a zone, or 0 */
    uint64_t in_function; /* an address within the function that the obstacle belongs to */
    bool in_interior;
    bool is_unknown;       /* the stack could not be searched, which is never safe */
    bool was_scanned;      /* the walk ended early, before it had found an obstacle */
    bool has_signal_frame; /* the scan met one */
    uint64_t frames[HP_BACKTRACE_MAX];
    size_t frame_count;
} hp_verdict;

static inline bool hp_is_blocked(const hp_verdict *verdict) {
    return verdict->obstacle || verdict->is_unknown;
}

typedef struct {
    uint64_t pc;
    /* True for the first frame and for one beneath a signal frame. Else `pc` is a return address.
     */
    bool was_interrupted;
} hp_frame;

typedef HP_VECTOR(hp_frame) hp_backtrace;

/* An address within the frame's function. A return address may lie just past the function's end. */
static inline uint64_t hp_frame_address(hp_frame frame) {
    return frame.pc - !frame.was_interrupted;
}

typedef struct hp_unwinder hp_unwinder;

/* Indexes the unwind tables, so call it before any thread is stopped. */
hp_error *hp_unwinder_new(hp_program *program, hp_unwinder **unwinder);
/* Makes walks quicker through the patches that these zones lie in. It pays for many threads. */
void hp_unwinder_expect(hp_unwinder *unwinder, const hp_zones *zones);
/* Walks the held thread's stack, and scans it if the walk ends early. The zones must be merged. */
void hp_check_stack(hp_unwinder *unwinder, const hp_thread *thread, const hp_zones *zones,
                    hp_verdict *verdict);
/* All frames of a held thread, innermost first. `is_whole` tells whether they end at its root. */
hp_error *hp_walk_stack(hp_unwinder *unwinder, const hp_thread *thread, hp_arena *arena,
                        hp_backtrace *frames, bool *is_whole);

/* Notes in the verdict whether this frame lies in a zone. */
void hp_judge_frame(const hp_zones *zones, hp_frame frame, hp_verdict *verdict);
/* Treats every word from `sp` up to `top`, or to the end of its mapping, as a return address.
 * Follows signal frames to other stacks. */
void hp_scan_stack(hp_process *process, uint64_t sp, uint64_t top, const hp_zones *zones,
                   hp_verdict *verdict);

/* The innermost frames, as in "read <- load_rates <- serve". */
const char *hp_backtrace_text(hp_program *program, const hp_backtrace *frames);
/* The same for a verdict. Its obstacle is always shown, and with its offset. */
const char *hp_verdict_text(hp_program *program, const hp_verdict *verdict);
