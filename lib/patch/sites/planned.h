/* What planning knows about one edit. The driver, plan/plan.c, fills it in step by step. */
#pragma once

#include "arch/pads.h"
#include "patch/link/link.h"
#include "patch/sites/kind.h"
#include "program/resolve.h"

/* A number, or an address: in the process, or in the patch once that is placed. */
typedef struct {
    bool in_patch;   /* then `pointer` gives it, and otherwise `number` */
    bool is_address; /* it was given as a place or a pointer */
    hp_pointer pointer;
    uint64_t number;
} hp_value;

typedef struct {
    hp_value first;
    hp_value second; /* the upper word of a wide slot, or a wrapper's pointer to the old code */
} hp_values;

typedef struct {
    /* From hp_locate_site. */
    const hp_edit *edit;
    hp_place place;
    hp_site site; /* with its kind, address, size and original bytes */
    hp_meaning meaning;
    hp_gate_kind gate;
    hp_instruction instruction; /* for a site within a function */
    hp_function function;       /* that holds the site; empty if unknown */
    hp_slot_format format;      /* for a data slot */
    const char *type_name;      /* of that slot, if debug information gave its type */

    /* From hp_evaluate_values. */
    hp_values values;

    /* From hp_plan_function_entries, which also completes an entry's `site` and `function`. */
    hp_site hop;               /* of size 0 unless the jump lies in padding nearby */
    hp_instructions displaced; /* what the jump overwrites; empty if that cannot run elsewhere */

    /* From hp_note_generated_code and hp_plan_preservation. */
    hp_preservation preservation;
} hp_planned;

typedef HP_VECTOR(hp_planned) hp_planned_list;
typedef HP_VECTOR(hp_zone) hp_zone_list;
typedef HP_VECTOR(hp_fact) hp_fact_list;

static inline const hp_kind_traits *hp_traits_of(const hp_planned *planned) {
    return hp_traits(planned->site.kind);
}

static inline bool hp_is_entry(const hp_planned *planned) {
    return planned->site.kind == HP_SITE_ENTRY;
}

/* The symbol of the code at an entry, or NULL. An IFUNC's own symbol is that of its resolver. */
static inline const hp_symbol *hp_entry_symbol(const hp_planned *planned) {
    const hp_symbol *named = planned->place.symbol;
    return named && named->type != STT_GNU_IFUNC ? named : planned->function.symbol;
}

static inline uint64_t hp_value_of(const hp_link *link, hp_value value) {
    return value.in_patch ? hp_link_address(link, value.pointer) : value.number;
}
