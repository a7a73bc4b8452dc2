#include "patch/registers/clobbers.h"

#include "arch/convention.h"
#include "arch/tls.h"
#include "patch/registers/patch_code.h"
#include "program/shape.h"

enum {
    MAX_FUNCTIONS = 256,
    MAX_INSTRUCTIONS = 4096,
    MAX_DISCOVERED_SIZE = 65536
};

static bool is_listed(const hp_addresses *list, uint64_t address) {
    HP_EACH (known, list)
        if (*known == address)
            return true;
    return false;
}

static bool is_descriptor_slot(const void *program, uint64_t address) {
    const hp_import *import = hp_relocated_slot_at(program, address);
    return import && import->kind == HP_DYNAMIC_TLS_DESCRIPTOR;
}

hp_error *hp_decode_as_compiled(const hp_program *program, hp_arena *arena, hp_range function,
                                hp_instructions *body, uint64_t *end) {
    HP_TRY(hp_decode_range(program, arena, function, body, end));
    hp_fold_tls_descriptor_calls(body, is_descriptor_slot, program);
    return NULL;
}

bool hp_calls_unknown_code(const hp_program *program, const hp_instruction *instruction) {
    return instruction->flow == HP_FLOW_INDIRECT_CALL ||
           (instruction->flow == HP_FLOW_INDIRECT_JUMP && instruction->pc_relative) ||
           (instruction->flow == HP_FLOW_CALL && hp_plt_import(program, instruction->target));
}

/* Code that no direct branch leads to is reached through a table. In a function without such code,
 * an indirect jump can only be a tail call. */
static hp_error *has_jump_table(hp_arena *arena, const hp_instructions *body, bool *found) {
    hp_ranges targets = {0};
    HP_EACH (one, body)
        if (one->relative.size)
            HP_PUSH(arena, &targets, hp_span(one->target, 1));
    hp_ranges_merge(&targets);
    bool is_reached = true;
    *found = false;
    HP_EACH (one, body) {
        is_reached = is_reached || hp_ranges_contain(&targets, one->address);
        *found = *found || (!is_reached && !one->is_padding);
        is_reached = is_reached && hp_falls_through(one);
    }
    return NULL;
}

/* Code without symbols or unwind tables is measured by decoding. A function that has an unwind
 * table was compiled apart from any such code, so to its compiler that code was unknown. */
static bool find_visible(hp_program *program, const hp_promise *promise, uint64_t address,
                         hp_range *bounds) {
    hp_function function;
    if (hp_plt_import(program, address))
        return false;
    if (hp_function_at(program, address, &function)) {
        *bounds = function.range;
        return true;
    }
    bounds->start = address;
    return !promise->has_unwind_table && hp_module_at(program, address) &&
           hp_follow_code(program, hp_span(address, MAX_DISCOVERED_SIZE), &bounds->end);
}

/* Adds the function's own writes to the promise, and its callees to the queue. */
static hp_error *add_to_promise(hp_program *program, hp_range function, hp_arena *arena,
                                hp_addresses *queue, hp_promise *promise) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    bool has_table = false;
    HP_TRY(hp_decode_as_compiled(program, &scratch, function, &body, NULL));
    HP_TRY(has_jump_table(&scratch, &body, &has_table));
    HP_EACH (one, &body) {
        hp_range callee = {0};
        promise->stack_reach = hp_max(promise->stack_reach, hp_stack_reach(one));
        promise->clobbers |= one->writes;
        promise->does_nothing &=
            one->is_padding || one->is_landing_pad || one->flow == HP_FLOW_RETURN;
        bool leaves = one->relative.size && !hp_contains(function, one->target);
        if (hp_calls_unknown_code(program, one) ||
            (one->flow == HP_FLOW_INDIRECT_JUMP && !has_table) ||
            (leaves && !find_visible(program, promise, one->target, &callee))) {
            promise->clobbers = HP_ALL_SCRATCH;
            return NULL;
        }
        if (leaves && !is_listed(queue, callee.start))
            HP_PUSH(arena, queue, callee.start);
    }
    return NULL;
}

hp_error *hp_find_promise(hp_program *program, uint64_t function, hp_promise *promise) {
    HP_SCRATCH(scratch);
    hp_addresses queue = {0};
    hp_module *module = hp_module_at(program, function);
    hp_frame_entry entry;
    hp_range next;
    *promise =
        (hp_promise){.has_unwind_table = module && hp_frames_find(hp_module_frames(module),
                                                                  function - module->bias, &entry)};
    bool is_visible = find_visible(program, promise, function, &next);
    promise->clobbers = is_visible ? 0 : HP_ALL_SCRATCH;
    promise->does_nothing = is_visible;
    HP_PUSH(&scratch, &queue, function);
    for (size_t i = 0; i < queue.count && i < MAX_FUNCTIONS && promise->clobbers != HP_ALL_SCRATCH;
         i++)
        if (find_visible(program, promise, queue.items[i], &next))
            HP_TRY(add_to_promise(program, next, &scratch, &queue, promise));
    return NULL;
}

typedef struct {
    hp_program *program;
    const hp_diversions *diversions;
    const hp_buffer *unwritten;
    hp_arena *arena;
    hp_addresses starts; /* of straight runs of code, the function's own first */
    size_t budget;
    hp_effects *effects;
} effects_walk;

static hp_error *visit_later(effects_walk *walk, uint64_t address) {
    if (!is_listed(&walk->starts, address))
        HP_PUSH(walk->arena, &walk->starts, address);
    return NULL;
}

/* The walk goes on at a diversion's destination too, only to learn which registers that mentions.
 */
static hp_error *follow_diversions(effects_walk *walk, uint64_t address) {
    const hp_diversions *all = walk->diversions;
    for (size_t i = HP_RANK(all, address); i > 0 && all->items[i - 1].address == address; i--) {
        walk->effects->may_be_diverted = true;
        walk->effects->clobbers = HP_ALL_SCRATCH;
        if (all->items[i - 1].destination)
            HP_TRY(visit_later(walk, all->items[i - 1].destination));
    }
    return NULL;
}

static hp_error *walk_run(effects_walk *walk, uint64_t start) {
    hp_effects *effects = walk->effects;
    bool is_unconditional = start == walk->starts.items[0];
    hp_instruction one = {0};
    for (uint64_t at = start; hp_falls_through(&one); at += one.size) {
        if (walk->budget == 0 ||
            !(walk->unwritten ? hp_decode_buffered(walk->program, walk->unwritten, at, &one)
                              : hp_instruction_at(walk->program, at, &one))) {
            effects->may_be_diverted = true;
            effects->clobbers = HP_ALL_SCRATCH;
            break;
        }
        walk->budget--;
        if (!walk->unwritten)
            HP_TRY(follow_diversions(walk, at));
        effects->clobbers |= one.writes;
        effects->mentions |= one.reads | one.writes;
        if (one.flow == HP_FLOW_INDIRECT_CALL || one.flow == HP_FLOW_INDIRECT_JUMP)
            effects->clobbers = HP_ALL_SCRATCH;
        /* A jump table hides code, which may be diverted. */
        effects->may_be_diverted |= one.flow == HP_FLOW_INDIRECT_JUMP;
        is_unconditional = is_unconditional && one.flow != HP_FLOW_BRANCH;
        if (one.relative.size && is_unconditional)
            HP_PUSH(walk->program->arena, &effects->always_calls, one.target);
        if (one.relative.size)
            HP_TRY(visit_later(walk, one.target));
    }
    return NULL;
}

hp_error *hp_find_effects(hp_program *program, const hp_diversions *diversions,
                          const hp_buffer *unwritten, uint64_t function, hp_effects *effects) {
    HP_SCRATCH(scratch);
    effects_walk walk = {
        program, diversions, unwritten, &scratch, .budget = MAX_INSTRUCTIONS, .effects = effects};
    *effects = (hp_effects){0};
    HP_TRY(visit_later(&walk, function));
    for (size_t i = 0; i < walk.starts.count; i++)
        HP_TRY(walk_run(&walk, walk.starts.items[i]));
    return NULL;
}
