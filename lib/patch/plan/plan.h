/* From a request to the bytes that carry it out. Planning reads the target and never stops it. */
#pragma once

#include "arch/pads.h"
#include "elf/dwarf.h"
#include "patch/link/link.h"
#include "patch/request/edit.h"
#include "program/code.h"
#include "program/resolve.h"

/* A number, or an address: in the process, or in the patch once that is placed. */
typedef struct {
    bool in_patch;
    bool is_address; /* it was named as one */
    hp_pointer pointer;
    uint64_t number;
} hp_value;

typedef struct {
    const hp_edit *edit;
    hp_place place;
    hp_site site;
    hp_value value, second;
    bool has_gate;
    size_t area;

    hp_instruction instruction; /* of a site within a function */
    hp_function function;       /* around it; empty if unknown */

    /* For an entry. */
    uint64_t entry;            /* past any landing pad */
    hp_instructions displaced; /* empty if they cannot be moved */
    const char *why_not_displaced;
    hp_site hop;       /* of size 0 unless the jump stands in padding */
    uint64_t old_code; /* what a wrapper calls */
    hp_return_kind returns;

    hp_preservation preservation; /* without callers, no thunk is needed */
} hp_planned;

typedef struct {
    hp_range window; /* where it may lie */
    uint64_t near;
    hp_range range;
    hp_buffer code;
} hp_area;

typedef struct {
    bool are_known;
    bool has_v8;
    hp_range hotspot_code;
} hp_runtimes;

typedef struct {
    hp_arena *arena;
    hp_program *program;
    const hotpatch_options *options;
    const hp_records *records;
    hp_request request;
    hp_link link;
    HP_VECTOR(hp_planned) sites;
    HP_VECTOR(hp_zone) zones;
    hp_references references; /* to the entries and their clones */
    hp_ranges replaced;       /* all pieces of the functions whose entries change; merged */
    HP_VECTOR(const hp_symbol *) named; /* further names of entries, where several edits agree */
    hp_runtimes runtimes;
    hp_strings methods; /* generated ones that are redirected at all their entries */
    HP_VECTOR(hp_fact) occupants;

    /* From hp_plan_place. The first area holds the patch; the others are islands of veneers, near
     * sites that are out of its reach. */
    HP_VECTOR(hp_area) areas;
    hp_buffer data;
    hp_range stack_guard;    /* below the stack for hooks; empty if there is no stack */
    hp_ranges parking_spots; /* of the entries' gates */
    hp_record *record;
    hp_record *reused; /* whose memory it takes over, or NULL */
} hp_plan;

/* Finds the sites and checks all that does not depend on where the patch will lie. */
hp_error *hp_plan_sites(hp_plan *plan);
/* Chooses its memory, and produces its bytes and record. */
hp_error *hp_plan_place(hp_plan *plan);

/* The steps, each in its own file. */
hp_error *hp_check_pin(hp_plan *plan);
hp_error *hp_expand_methods(hp_plan *plan);
hp_error *hp_locate_site(hp_plan *plan, hp_planned *planned);
hp_error *hp_locate_data(hp_plan *plan, hp_planned *planned);
hp_error *hp_bind_externs(hp_plan *plan);
hp_error *hp_evaluate_values(hp_plan *plan, hp_planned *planned);
hp_error *hp_check_expectation(hp_plan *plan, const hp_planned *planned);
hp_error *hp_plan_entries(hp_plan *plan);
hp_error *hp_check_copies(hp_plan *plan);
hp_error *hp_note_generated_code(hp_plan *plan);
hp_error *hp_plan_registers(hp_plan *plan);
hp_error *hp_assemble(hp_plan *plan);
hp_error *hp_encode_site(hp_plan *plan, hp_planned *planned, hp_pads *pads,
                         const hp_gatekeeper *keeper);

/* These refuse what a JVM, V8, or another view of the same memory would not bear. */
hp_error *hp_check_not_java(const char *text);
hp_error *hp_check_not_managed(hp_plan *plan, const char *text, uint64_t address);
hp_error *hp_check_private(hp_plan *plan, const char *text, const hp_mapping *mapping);

hp_error *hp_add_zones(hp_plan *plan, const hp_function *function, uint64_t when);
/* Whether a compiler made this symbol by specialising or splitting that one. */
bool hp_is_clone_of(const hp_symbol *clone, const hp_symbol *original);
uint64_t hp_value_of(const hp_plan *plan, hp_value value);
/* The number or address that these bytes give the site. */
uint64_t hp_site_value(const hp_program *program, const hp_site *site, const uint8_t *bytes);

/* The kinds of site that the instruction is, most specific first. `rest` are those after it. */
size_t hp_site_kinds_of(const hp_program *program, const hp_instruction *instruction, size_t rest,
                        hp_site_kind kinds[2]);
/* The call or jump through the register that this instruction loads, or NULL. */
const hp_instruction *hp_far_transfer(const hp_instruction *load, size_t rest);
/* Decodes the code around a place; `index` is the instruction that starts there. */
hp_error *hp_find_instruction(hp_program *program, const hp_place *place, hp_function *function,
                              hp_instructions *body, size_t *index);
/* Lines of disassembly for a message. */
const char *hp_listing(hp_program *program, const hp_instructions *body, size_t index);

hp_error *hp_hand_to_linker(hp_plan *plan);
hp_error *hp_hand_over_entries(hp_plan *plan);
hp_error *hp_hand_over_registers(hp_plan *plan);
