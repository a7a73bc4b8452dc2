/* Functions as they were before any patch: their bounds, instructions and callers. */
#pragma once

#include "program/program.h"

typedef struct {
    hp_range range;
    hp_module *module;
    const hp_symbol *symbol;       /* NULL if only the unwind tables know it */
    const hp_generated *generated; /* set instead of `module` for a runtime's code */
} hp_function;

bool hp_function_at(hp_program *program, uint64_t address, hp_function *function);
/* Finds a short function that has a name, but neither a size nor an unwind table, as the C
 * runtime's start-up helpers do. Its end is found by decoding. */
bool hp_sizeless_function_at(hp_program *program, uint64_t address, hp_function *function);
/* The function's own range and those of the cold pieces that the compiler split off it. */
hp_error *hp_function_pieces(hp_program *program, const hp_function *function, hp_ranges *pieces);
/* Whether a compiler made `clone` by specialising or splitting `original`. */
bool hp_symbol_is_clone_of(const hp_symbol *clone, const hp_symbol *original);

bool hp_instruction_at(const hp_program *program, uint64_t address, hp_instruction *instruction);
/* Decodes from the start of the range, up to its end or to the first bytes that capstone does not
 * know. `end` tells how far it came. The list must be empty, and comes back joined. */
hp_error *hp_decode_range(const hp_program *program, hp_arena *arena, hp_range range,
                          hp_instructions *instructions, uint64_t *end);
/* The slot that a PLT entry jumps through, or NULL if the address is not one. */
const hp_import *hp_plt_import(const hp_program *program, uint64_t address);
/* The GOT slot at this address, if it holds the address of a function or a variable; or NULL. */
const hp_import *hp_import_at(const hp_program *program, uint64_t slot);
/* The same for a slot of any kind, thread-local ones included. */
const hp_import *hp_relocated_slot_at(const hp_program *program, uint64_t slot);

typedef struct {
    uint64_t target;
    bool is_certain; /* false in code that could not be decoded; `flow` and `size` are then unset */
    uint64_t from;
    hp_flow flow;
    uint8_t size;
} hp_reference;

typedef HP_VECTOR(hp_reference) hp_references;

/* Adds the references from the module's code into `targets`, which must be merged. A NULL module
 * means all generated code. The result is sorted by target. */
hp_error *hp_find_references(hp_program *program, hp_module *module, const hp_ranges *targets,
                             hp_reference_search search, hp_references *references);
/* The part of a sorted list that leads into the range. */
hp_references hp_references_into(const hp_references *all, hp_range range);
