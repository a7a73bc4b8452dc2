/* Where execution can arrive among a function's first bytes, other than at its entry. A jump that
 * overwrote such an address would be entered in its middle. */
#pragma once

#include "patch/entry/entry.h"

/* Each is the lowest such address past the entry, or UINT64_MAX. */
typedef struct {
    uint64_t from_outside; /* by other code, or by the old code of an earlier patch */
    uint64_t from_within;  /* by a branch of the function's own */
    /* After one of the function's calls has returned. A coroutine can be suspended in any call, on
     * a stack that no safe point sees, and nothing proves that a process has no coroutines. */
    uint64_t after_call;
    bool loops_to_entry;
} hp_arrivals;

/* `address` is where the jump goes, and `references` holds those to the function's first bytes. */
hp_error *hp_find_arrivals(hp_program *program, const hp_records *records,
                           const hp_references *references, const hp_entry_plan *entry,
                           uint64_t address, hp_arrivals *found);

/* The trampoline that an earlier patch, applied or reverted, gave this entry; or NULL. */
const hp_site *hp_earlier_trampoline(const hp_program *program, const hp_record *record,
                                     uint64_t address);
