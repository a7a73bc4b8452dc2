#include "runtime/call_graph.h"

#include <limits.h>
#include <sys/mman.h>

/* The address that the instruction names. Code that is not position-independent has immediates. */
static uint64_t operand_address(const hp_instruction *instruction) {
    if (instruction->target)
        return instruction->target;
    return instruction->immediate.size ? (uint64_t)instruction->immediate.value : 0;
}

/* A lock is changed atomically, or its address is handed to a function that does so. */
static uint64_t possible_lock(const hp_program *program, const hp_instruction *instruction) {
    uint64_t address = operand_address(instruction);
    const hp_mapping *mapping = hp_mapping_at(program->process, address);
    bool is_used_so =
        instruction->is_atomic || instruction->takes_address || !instruction->pc_relative;
    return is_used_so && mapping && mapping->protection & PROT_WRITE ? address : 0;
}

static bool is_edge(const hp_instruction *instruction, hp_edge_kind edges) {
    return edges == HP_BY_ANY_REFERENCE || instruction->flow == HP_FLOW_JUMP ||
           instruction->flow == HP_FLOW_BRANCH;
}

static hp_error *visit(hp_program *program, const hp_function *function, hp_edge_kind edges,
                       hp_arena *arena, hp_addresses *pending, hp_closure *closure) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
    HP_PUSH(program->arena, &closure->functions, function->range);
    HP_EACH (instruction, &body) {
        uint64_t address = operand_address(instruction);
        uint64_t lock = possible_lock(program, instruction);
        if (lock)
            HP_PUSH(program->arena, &closure->locks, hp_span(lock, 1));
        else if (is_edge(instruction, edges) && hp_contains(function->module->range, address) &&
                 !hp_contains(function->range, address))
            HP_PUSH(arena, pending, address);
    }
    return NULL;
}

hp_error *hp_follow_functions(hp_program *program, const hp_module *module,
                              const hp_addresses *roots, hp_edge_kind edges, hp_closure *closure) {
    HP_SCRATCH(scratch);
    hp_addresses pending = {0};
    uint8_t *visited = NULL; /* a bit for each address */
    HP_NEW(&scratch, visited, hp_size(module->range) / CHAR_BIT + 1);
    HP_EACH (root, roots)
        HP_PUSH(&scratch, &pending, *root);
    while (pending.count) {
        uint64_t address = pending.items[--pending.count];
        hp_function function;
        /* The PLT is one function to the unwind tables, and leads out of the module. */
        if (!hp_function_at(program, address, &function) || function.module != module ||
            !hp_contains(module->range, function.range.start) || hp_plt_import(program, address))
            continue;
        uint64_t bit = function.range.start - module->range.start;
        if (visited[bit / CHAR_BIT] >> bit % CHAR_BIT & 1)
            continue;
        visited[bit / CHAR_BIT] |= (uint8_t)(1U << bit % CHAR_BIT);
        HP_TRY(visit(program, &function, edges, &scratch, &pending, closure));
    }
    hp_ranges_merge(&closure->functions);
    hp_ranges_merge(&closure->locks);
    return NULL;
}

bool hp_shares_lock(hp_program *program, uint64_t address, const hp_closure *closure) {
    HP_SCRATCH(scratch);
    hp_function function;
    hp_instructions body = {0};
    if (!hp_function_at(program, address, &function) ||
        !hp_succeeded(hp_decode_range(program, &scratch, function.range, &body, NULL)))
        return true;
    HP_EACH (instruction, &body)
        if (hp_ranges_contain(&closure->locks, possible_lock(program, instruction)))
            return true;
    return false;
}
