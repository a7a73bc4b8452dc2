/* Several patches can change the same site. They form a stack, and the site holds the bytes of the
 * newest one that is on. */
#pragma once

#include "patch/record/record.h"

/* One patch's part of a stack. */
typedef struct {
    uint64_t address;
    hp_record *record;
    hp_site *site;

    /* What the target holds. Only a snapshot's layers have these. */
    uint8_t found[HP_SITE_MAX];
    uint64_t gate_link, wrapper_link;
} hp_layer;

typedef HP_VECTOR(hp_layer) hp_layers;

typedef enum {
    HP_APPLIED = 1, /* on now */
    HP_WANTED = 2,  /* on after the change */
    HP_APPLIED_OR_WANTED = HP_APPLIED | HP_WANTED,
} hp_layer_filter;

/* Whether this change, or one that was cut short, turns the patch on or off. */
static inline bool hp_is_involved(const hp_record *record) {
    return record->is_on != record->is_wanted || record->header.status.intent;
}

/* Sorts by address, and each stack oldest first. */
void hp_sort_layers(hp_layers *layers);
/* The stack that begins with `first`. */
hp_layers hp_stack_at(const hp_layers *all, hp_layer *first);
bool hp_stack_is_involved(const hp_layers *stack);
/* The newest layer that passes the filter, or NULL. */
const hp_layer *hp_top_layer(const hp_layers *stack, hp_layer_filter filter);
/* What the site holds with this layer on top; for NULL, its original bytes. */
const uint8_t *hp_bytes_of(const hp_layers *stack, const hp_layer *top);
