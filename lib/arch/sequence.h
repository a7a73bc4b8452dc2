/* The two ways to rewrite bytes under running threads, as lists of aligned stores. */
#pragma once

#include "arch/arch.h"

typedef enum {
    HP_ATOMIC_WORD,
    HP_SPINLOCK_JUMP,
    HP_STOPPED_WRITE, /* neither fits */
} hp_sequence;

typedef struct {
    uint64_t address;
    uint8_t size;
    bool is_code; /* one instruction, so that a self-jump can guard it */
    uint8_t before[HP_SITE_MAX], after[HP_SITE_MAX];
} hp_write;

/* Replaces the masked bytes of an aligned word, if they still hold `before`. */
typedef struct {
    uint64_t word, mask, before, after;
} hp_store;

#define HP_MAX_STORES HP_SITE_MAX

/* From the first byte that differs to the last. */
hp_range hp_changed_bytes(const hp_write *write);
hp_sequence hp_sequence_for(const hp_write *write);
/* The best that a change of these bytes of the site can get. Only `before` is read. */
hp_sequence hp_sequence_for_field(const hp_write *site, hp_range field);
const char *hp_sequence_name(hp_sequence sequence);
/* The cores must be serialised after each store. Returns 0 where no sequence fits. */
size_t hp_plan_stores(const hp_write *write, hp_store stores[HP_MAX_STORES]);
/* Whether a spinlock jump stands unfinished here, as in a child forked in the middle of one. */
bool hp_is_self_jump(const uint8_t *bytes, size_t size);

/* For the back ends. */
bool hp_is_in_one_word(hp_range range);
/* `part` lies in one word; `before` and `after` begin at `origin`. */
hp_store hp_store_of(hp_range part, uint64_t origin, const uint8_t *before, const uint8_t *after);
hp_store hp_atomic_store(const hp_write *write);
