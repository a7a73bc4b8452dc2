/* The writes that take a process from the patches that are on to those that are wanted.
 *
 * They are worked out from the bytes that are really there, so the same code applies, reverts,
 * replaces, and finishes what a killed worker left. After each write the program is wholly old or
 * wholly new at its gated sites, which is why the phases must keep their order. */
#pragma once

#include "commit/session.h"

typedef enum {
    HP_LINK,   /* chain the gates of stacked patches; tie all switches to the leader's */
    HP_GATE,   /* sites lead to gates, which still choose the old code */
    HP_HOP,    /* after the padding that the hop leads to */
    HP_PLAIN,  /* sites without a gate, and a site that changes alone */
    HP_FLIP,   /* the commit */
    HP_UNHOP,  /* before its padding is restored */
    HP_DIRECT, /* sites lead straight to their new code */
    HP_SWITCH, /* each patch's own switch says what the leader's does... */
    HP_TIDY,   /* ...and is used again; links pass over reverted patches */
} hp_phase;

typedef struct {
    hp_write write;
    hp_phase phase;
    hp_record *record;
    hp_site *site;     /* NULL for a patch's own control data */
    bool may_be_stale; /* a variable that the program owns until this write */
} hp_move;

typedef enum {
    HP_CHANGING,
    HP_SETTLING, /* leaves alone what it does not recognise, and waits for nothing it need not */
    HP_SWEEPING, /* has no moves at all */
} hp_purpose;

typedef struct {
    hp_purpose purpose;
    bool wants_gates; /* even for a single site, so that threads can be parked */

    hp_arena *arena;
    HP_VECTOR(hp_move) moves;   /* in order */
    HP_VECTOR(hp_move) changes; /* one for each site, from first to last bytes */
    hp_zones zones;
    const char *why_stop; /* NULL if running threads can bear it */
    bool can_park;
} hp_transition;

hp_error *hp_plan_transition(hp_session *session, hp_transition *transition);

static inline bool hp_straddles_pages(const hp_write *write) {
    hp_range changed = hp_changed_bytes(write);
    return hp_size(changed) && changed.start / HP_PAGE != (changed.end - 1) / HP_PAGE;
}

static inline bool hp_is_involved(const hp_record *record) {
    return record->is_on != record->is_wanted || record->header.status.intent;
}

/* A site, with the patch that it belongs to. */
typedef struct {
    uint64_t address;
    hp_record *record;
    hp_site *site;
} hp_layer;

typedef HP_VECTOR(hp_layer) hp_layers;

/* The mapped sites of all patches that are on or involved: by address, then oldest first. */
hp_error *hp_collect_layers(hp_session *session, hp_arena *arena, hp_layers *layers);
/* Those that lie on the same bytes as `first`. */
hp_layers hp_stack_at(const hp_layers *all, hp_layer *first);
/* The newest that is on, or wanted, or either; NULL for none. */
const hp_layer *hp_top_layer(const hp_layers *stack, bool on, bool wanted);
/* What the site holds with this layer on top, or with none. */
const uint8_t *hp_bytes_of(const hp_layers *stack, const hp_layer *top);
