/* One function while hp_scan_code finds its references. */
#pragma once

#include "arch/aarch64/graph.h"

/* What hp_reference.encoding holds. */
enum {
    AS_DISTANCE, /* in data */
    AS_CALL,
    AS_JUMP,
    AS_BRANCH19,
    AS_BRANCH14,
    AS_ADR,
    AS_LITERAL,
    AS_PAGE,
    AS_SUM,    /* the add that completes an address */
    AS_ACCESS, /* the load or store that does */
    AS_GOT_OFFSET,
    AS_OFFSET, /* see hp_offset */
};

/* An adrp, or an instruction that completes its address. */
typedef struct {
    uint64_t page;   /* that it gives or adds to, plus one; 0 for any other instruction */
    uint32_t set;    /* another of those that must agree on the page, or itself */
    uint32_t first;  /* in the set's root: its first user, plus one */
    bool is_mixed;   /* in the root: its users have different targets */
    bool is_in_walk; /* it works on a pointer that steps through an array */
} a64_part;

typedef struct {
    hp_arena *arena; /* of the result */
    hp_code_scan *result;
    a64_graph graph;
    a64_part *parts;
    HP_VECTOR(a64_switch) switches;
} a64_scan;

/* Fills `parts`, and the result's `unfollowed`. */
hp_error *a64_pair_pages(a64_scan *scan);
a64_part *a64_set_of(const a64_scan *scan, uint32_t node);
/* Fills the result's `offsets`, for the references that it has. */
hp_error *a64_find_offsets(a64_scan *scan);

/* The registers that it surely takes a value from. */
static inline uint32_t a64_inputs(const a64_node *node) {
    bool inserts_bits = (node->word & 0x7f800000) == 0x33000000;
    bool is_vague =
        node->facts.is_scalable || node->word == SVC || (node->word & 0xfffff01f) == NOP;
    if (inserts_bits)
        return 1U << source_of(node->word) & ~(1U << ZR);
    return is_vague ? 0 : node->facts.general.reads;
}

/* Whether a load or store has this register as data to store. */
static inline bool a64_stores_register(const a64_node *node, unsigned reg) {
    a64 word = node->word;
    bool is_pair = bits(word, 28, 2) == 2;
    return node->facts.has_base && !bits(word, 26, 1) && !bits(word, 22, is_pair ? 1 : 2) &&
           (destination_of(word) == reg || (is_pair && bits(word, 10, 5) == reg));
}
