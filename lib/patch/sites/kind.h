/* The table of site kinds. Each step of planning reads its column, so a new kind that combines
 * existing behaviour needs only a number in record.h and a row in kind.c. */
#pragma once

#include "patch/request/edit.h"
#include "program/code.h"

/* Where a site keeps its value. This decides how the value is read, encoded and listed. */
typedef enum {
    HP_IN_NEW_JUMP, /* a jump that overwrites the site */
    HP_IN_TARGET,   /* the target of a direct call, jump or branch */
    HP_IN_IMMEDIATE,
    HP_IN_DISPLACEMENT,
    HP_IN_SLOT, /* data in memory */
} hp_holder;

/* What a site's value stands for. This decides how it is evaluated and checked. */
typedef enum {
    HP_MEANS_NUMBER, /* a place may be given too, and stands for its address */
    HP_MEANS_DATA_ADDRESS,
    HP_MEANS_JUMP_TARGET,
    HP_MEANS_CALLEE,
} hp_meaning;

/* A gate is a pad that chooses between old and new code, so that many sites change at once. */
typedef enum {
    HP_NO_GATE,
    HP_GATE_AT_ENTRY, /* threads can be parked in it */
    HP_GATE_AT_CALL,
    HP_GATE_MID_FUNCTION, /* it must keep every register and flag */
} hp_gate_kind;

#define HP_ACTION_BIT(action) (1U << (action))

typedef struct {
    const char *name;
    const char *abbreviation; /* or NULL */
    /* Whether an instruction is such a site. `rest` counts the decoded ones after it. NULL for
     * kinds that are not recognised by an instruction. */
    bool (*matches)(const hp_program *program, const hp_instruction *instruction, size_t rest);
    hp_site_kind also_asked_as; /* a more general kind by which a request may name it */
    unsigned actions;           /* HP_ACTION_BITs; none for a kind that only the planner makes */
    hp_holder holder;
    hp_meaning meaning; /* the default, which the instruction or the action may change */
    hp_gate_kind gate;
    bool is_code;
    bool is_operand;     /* one instruction can be a site of each such kind */
    bool has_two_values; /* each of one word */
} hp_kind_traits;

const hp_kind_traits *hp_traits(hp_site_kind kind);
/* HP_SITE_ANY if a request can name no kind by this word. */
hp_site_kind hp_kind_named(const char *word);

static inline bool hp_kind_takes(hp_site_kind kind, hp_action action) {
    return (hp_traits(kind)->actions & HP_ACTION_BIT(action)) != 0;
}

static inline bool hp_means_code(hp_meaning meaning) {
    return meaning == HP_MEANS_JUMP_TARGET || meaning == HP_MEANS_CALLEE;
}

/* How many instructions may follow a far site's load, up to and with its call or jump. */
#define HP_FAR_LOOKAHEAD 4U

/* Finds the kinds of site that an instruction is, and returns their number. */
size_t hp_site_kinds_of(const hp_program *program, const hp_instruction *instruction, size_t rest,
                        hp_site_kind kinds[2]);
/* The call or jump through the register that this instruction loads, or NULL. */
const hp_instruction *hp_far_transfer(const hp_instruction *load, size_t rest);

/* The bytes of the instruction that hold the value of a site of this kind. */
hp_field hp_value_field(hp_site_kind kind, const hp_instruction *instruction);
/* The number or address that these bytes give the site. `original` is its instruction, if any. */
uint64_t hp_site_value(const hp_program *program, const hp_site *site,
                       const hp_instruction *original, const uint8_t *bytes);
