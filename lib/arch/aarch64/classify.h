/* What an instruction word does, by the encoding groups of Arm's manual. Capstone 4 knows neither
 * the atomics of LSE, nor pointer authentication, nor SVE, so it only supplies the text. */
#pragma once

#include "arch/aarch64/words.h"

typedef enum {
    FORM_UNALLOCATED,
    FORM_OTHER,
    /* `value` is a distance. */
    FORM_BRANCH26,
    FORM_BRANCH19,
    FORM_BRANCH14,
    FORM_LITERAL,
    FORM_ADR,
    FORM_ADRP, /* from the instruction's page */
    /* `value` is an immediate. */
    FORM_MOVE,      /* movz, movn, or orr with the zero register */
    FORM_MOVE_KEEP, /* movk, with the value in its place */
    FORM_ADD,       /* add, sub and the comparisons that they are */
    FORM_LOGICAL,
    FORM_CONDITIONAL_COMPARE,
    /* `value` is a displacement from `base`, which stays as it is. */
    FORM_SCALED,
    FORM_UNSCALED,
    FORM_PAIR,
} a64_form;

typedef struct {
    uint32_t reads, writes;
    uint32_t overwrites; /* whole, and whatever was there */
} a64_usage;

typedef struct {
    int64_t value;
    a64_usage general; /* bit 31 is sp */
    a64_usage vectors;
    a64_form form;
    hp_flow flow;
    uint8_t base, access_size;
    bool has_base, is_atomic;
    bool is_scalable; /* SVE or SME */
} a64_facts;

a64_facts a64_classify(a64 word);

/* The value of a logical instruction's pattern, N:immr:imms, or 0 for an invalid one. */
uint64_t a64_bit_pattern(uint32_t pattern, bool is_wide);

static inline bool is_wide(a64 word) {
    return bits(word, 31, 1);
}

static inline unsigned destination_of(a64 word) {
    return bits(word, 0, 5);
}

static inline unsigned source_of(a64 word) {
    return bits(word, 5, 5);
}

/* The address that a PC-relative form refers to. */
static inline uint64_t target_of(const a64_facts *facts, uint64_t address) {
    return (facts->form == FORM_ADRP ? hp_align_down(address, ADRP_PAGE) : address) +
           (uint64_t)facts->value;
}

static inline bool is_branch(const a64_facts *facts) {
    return facts->form >= FORM_BRANCH26 && facts->form <= FORM_BRANCH14;
}

/* Whether it can add the low 12 bits of an address to the page that an adrp has left in a register.
 */
static inline bool completes_address(a64 word, const a64_facts *facts) {
    return facts->form == FORM_SCALED || (word & 0xffc00000) == add_imm(0, 0, 0);
}
