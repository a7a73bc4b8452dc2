/* The transition: the writes that take a process from the patches that are on to those that are
 * wanted. It is a pure function of a snapshot, and never touches the process.
 *
 * The writes are worked out from the bytes that are really there, so the same code applies,
 * reverts, replaces, and finishes what a killed worker left. After each write, the sites with gates
 * are all old or all new. That holds only if the phases keep their order. */
#pragma once

#include "arch/sequence.h"
#include "commit/layers.h"
#include "unwind/stack.h"

typedef enum {
    HP_LINK,   /* chain the gates of stacked patches; make every gate test the leader's switch */
    HP_GATE,   /* point the sites at their gates, which still choose the old code */
    HP_HOP,    /* write short jumps; the long jumps that they lead to are in place by now */
    HP_PLAIN,  /* write sites without a gate, and a site that changes alone */
    HP_FLIP,   /* flip the leader's switch: this is the commit */
    HP_UNHOP,  /* remove short jumps, before the long jumps that they lead to */
    HP_DIRECT, /* point the sites straight at their new code */
    HP_SWITCH, /* set the other patches' own switches */
    HP_TIDY,   /* make their gates test those again; unlink reverted patches from wrappers */
} hp_phase;

typedef struct {
    hp_write write;
    hp_phase phase;
    hp_record *record;
    hp_site *site;     /* NULL for a patch's own control data */
    bool may_be_stale; /* a variable: the program may change it until this write */
} hp_move;

typedef enum {
    HP_CHANGING, /* apply, revert or replace */
    HP_SETTLING, /* finish or undo a change that was cut short; unknown bytes are left alone */
    HP_SWEEPING, /* write nothing; only wait until no thread is in a dead worker's stub */
} hp_purpose;

typedef struct {
    /* The caller sets these three. */
    hp_purpose purpose;
    bool wants_gates; /* even for a single site, so that threads can be parked */
    hp_arena *arena;

    HP_VECTOR(hp_move) moves;   /* in the order in which they must be written */
    HP_VECTOR(hp_move) changes; /* for the report: each site's bytes before and after them all */
    hp_zones zones;
    const char *why_stop; /* NULL if the moves may be written under running threads */
    bool can_park;
    hp_strings notices;
} hp_transition;

/* All that a transition depends on. */
typedef struct {
    hp_arena *texts;           /* gets why_stop and the notices, which outlive the transition */
    const hp_records *records; /* with their control blocks, is_on and is_wanted */
    hp_layers layers;          /* sorted; the involved stacks have what the target holds */
    bool is_immediate, keeps_drifted; /* the caller's options */
} hp_snapshot;

hp_error *hp_compute_transition(const hp_snapshot *snapshot, hp_transition *transition);
/* Sets is_wanted for the patches of a change that was cut short. Their switches decide, with one
 * exception: if every site already holds its new bytes, the change has in effect been made. */
void hp_compute_settlement(const hp_snapshot *snapshot);

static inline bool hp_straddles_pages(const hp_write *write) {
    hp_range changed = hp_changed_bytes(write);
    return hp_size(changed) && changed.start / hp_page_size() != (changed.end - 1) / hp_page_size();
}
