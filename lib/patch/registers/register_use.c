#include "patch/registers/register_use.h"

enum {
    MAX_FUNCTIONS = 256,
    MAX_INSTRUCTIONS = 4096
};

static bool is_listed(const hp_addresses *list, uint64_t address) {
    HP_EACH (known, list)
        if (*known == address)
            return true;
    return false;
}

static bool calls_out(const hp_program *program, const hp_instruction *one) {
    return one->flow == HP_FLOW_INDIRECT_CALL ||
           (one->flow == HP_FLOW_INDIRECT_JUMP && one->pc_relative) ||
           (one->flow == HP_FLOW_CALL && hp_plt_import(program, one->target));
}

/* Code that no direct branch leads to is reached through a table. Without any, an indirect jump can
 * only be a tail call. */
static hp_error *has_jump_table(hp_arena *arena, const hp_instructions *body, bool *found) {
    hp_ranges targets = {0};
    HP_EACH (one, body)
        if (one->relative.size)
            HP_PUSH(arena, &targets, hp_span(one->target, 1));
    hp_ranges_merge(&targets);
    bool reached = true;
    *found = false;
    HP_EACH (one, body) {
        reached = reached || hp_ranges_contain(&targets, one->address);
        *found = *found || (!reached && !one->is_padding);
        reached = reached && hp_falls_through(one);
    }
    return NULL;
}

static hp_error *add_clobbers(hp_program *program, const hp_function *function, hp_arena *arena,
                              hp_addresses *queue, hp_register_set *clobbers, bool *does_nothing) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    bool has_table = false;
    HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
    HP_TRY(has_jump_table(&scratch, &body, &has_table));
    HP_EACH (one, &body) {
        hp_function callee;
        *clobbers |= one->writes;
        *does_nothing = *does_nothing &&
                        (one->is_padding || one->is_landing_pad || one->flow == HP_FLOW_RETURN);
        bool leaves = one->relative.size && !hp_contains(function->range, one->target);
        if (calls_out(program, one) || (one->flow == HP_FLOW_INDIRECT_JUMP && !has_table) ||
            (leaves && (hp_plt_import(program, one->target) ||
                        !hp_function_at(program, one->target, &callee)))) {
            *clobbers = HP_ALL_SCRATCH;
            return NULL;
        }
        if (leaves && !is_listed(queue, callee.range.start))
            HP_PUSH(arena, queue, callee.range.start);
    }
    return NULL;
}

hp_error *hp_known_clobbers(hp_program *program, uint64_t function, hp_register_set *clobbers,
                            bool *does_nothing) {
    HP_SCRATCH(scratch);
    hp_addresses queue = {0};
    hp_function next;
    bool is_visible = !hp_plt_import(program, function) && hp_function_at(program, function, &next);
    *clobbers = is_visible ? 0 : HP_ALL_SCRATCH;
    *does_nothing = is_visible;
    HP_PUSH(&scratch, &queue, function);
    for (size_t i = 0; i < queue.count && i < MAX_FUNCTIONS && *clobbers != HP_ALL_SCRATCH; i++)
        if (hp_function_at(program, queue.items[i], &next))
            HP_TRY(add_clobbers(program, &next, &scratch, &queue, clobbers, does_nothing));
    return NULL;
}

static bool fetch(const hp_program *program, const hp_buffer *unwritten, uint64_t address,
                  hp_instruction *one) {
    if (!unwritten)
        return hp_instruction_at(program, address, one);
    uint64_t offset = address - unwritten->address;
    return offset < unwritten->size && hp_decode(program->decoder, unwritten->bytes + offset,
                                                 unwritten->size - offset, address, one);
}

hp_error *hp_possible_effects(hp_program *program, const hp_buffer *unwritten, uint64_t function,
                              hp_effects *effects) {
    HP_SCRATCH(scratch);
    hp_addresses starts = {0};
    size_t budget = MAX_INSTRUCTIONS;
    bool is_certain = true;
    *effects = (hp_effects){0};
    HP_PUSH(&scratch, &starts, function);
    for (size_t i = 0; i < starts.count; i++) {
        hp_instruction one = {0};
        for (uint64_t at = starts.items[i]; hp_falls_through(&one); at += one.size) {
            if (budget == 0 || !fetch(program, unwritten, at, &one)) {
                effects->clobbers = HP_ALL_SCRATCH;
                break;
            }
            budget--;
            effects->clobbers |= one.writes;
            effects->mentions |= one.reads | one.writes;
            if (one.flow == HP_FLOW_INDIRECT_CALL || one.flow == HP_FLOW_INDIRECT_JUMP)
                effects->clobbers = HP_ALL_SCRATCH;
            is_certain = is_certain && i == 0 && one.flow != HP_FLOW_BRANCH;
            if (one.relative.size && is_certain)
                HP_PUSH(program->arena, &effects->always_calls, one.target);
            if (one.relative.size && !is_listed(&starts, one.target))
                HP_PUSH(&scratch, &starts, one.target);
        }
    }
    return NULL;
}

/* The instruction at the address, or the count if there is none. */
static size_t index_of(const hp_instructions *body, uint64_t address) {
    size_t rank = HP_RANK(body, address);
    return rank && body->items[rank - 1].address == address ? rank - 1 : body->count;
}

static bool merge(hp_register_set *into, hp_register_set more) {
    bool grows = more & ~*into;
    *into |= more;
    return grows;
}

/* One round of both analyses. Row `count` stands for all code that is not in the body. */
static bool propagate(hp_caller_flow *flow, const bool *is_opaque, hp_register_set at_exit) {
    const hp_instructions *body = &flow->body;
    bool changed = false;
    for (size_t i = 0; i < body->count; i++) {
        const hp_instruction *one = &body->items[i];
        bool is_call = one->flow == HP_FLOW_CALL || one->flow == HP_FLOW_INDIRECT_CALL;
        hp_register_set out = (is_opaque[i] ? 0 : flow->defined[i]) | one->writes |
                              (is_call ? HP_RESULT_REGISTERS : 0);
        if (hp_falls_through(one))
            changed |= merge(&flow->defined[i + 1], out);
        if (one->relative.size && !is_call)
            changed |= merge(&flow->defined[index_of(body, one->target)], out);
    }
    for (size_t i = body->count; i-- > 0;) {
        const hp_instruction *one = &body->items[i];
        bool is_call = one->flow == HP_FLOW_CALL || one->flow == HP_FLOW_INDIRECT_CALL;
        bool ends = is_call && i + 1 == body->count && flow->is_complete;
        hp_register_set after =
            hp_falls_through(one) && !is_opaque[i] && !ends ? flow->needed[i + 1] : 0;
        if (is_call)
            after |= HP_ARGUMENT_REGISTERS;
        else if (one->relative.size)
            after |= flow->needed[index_of(body, one->target)];
        else if (one->flow == HP_FLOW_RETURN)
            after = at_exit;
        else if (one->flow == HP_FLOW_INDIRECT_JUMP)
            after = HP_ALL_SCRATCH;
        changed |= merge(&flow->needed[i], one->reads | (after & ~one->overwrites));
    }
    return changed;
}

hp_error *hp_analyse_caller(hp_program *program, hp_arena *arena, const hp_function *function,
                            hp_caller_flow *flow) {
    uint64_t end = 0;
    bool *is_opaque = NULL;
    *flow = (hp_caller_flow){.function = *function};
    HP_TRY(hp_decode_range(program, arena, function->range, &flow->body, &end));
    size_t count = flow->body.count;
    HP_NEW(arena, flow->defined, count + 1);
    HP_NEW(arena, flow->needed, count + 1);
    HP_NEW(arena, is_opaque, count + 1);
    flow->is_complete = end == function->range.end;
    hp_register_set written = 0;
    bool has_side_entries = false;
    for (size_t i = 0; i < count; i++) {
        const hp_instruction *one = &flow->body.items[i];
        is_opaque[i] = calls_out(program, one);
        flow->calls_out = flow->calls_out || is_opaque[i];
        flow->vector_size = (uint8_t)hp_max(flow->vector_size, one->vector_size);
        written |= one->writes;
        has_side_entries =
            has_side_entries || (one->flow == HP_FLOW_INDIRECT_JUMP && !is_opaque[i]) ||
            (one->flow == HP_FLOW_BRANCH && !hp_contains(function->range, one->target));
    }
    /* Its callers may count on whatever it leaves alone, and those values pass through it. */
    hp_register_set passing = flow->calls_out ? 0 : HP_ALL_SCRATCH & ~written;
    hp_frame_rule rule;
    hp_module_frames(function->module);
    bool is_piece = hp_frame_rule_at(function->module->rules,
                                     function->range.start - function->module->bias, &rule) &&
                    rule.offset != (int64_t)sizeof(uint64_t);
    /* A jump table or a cold piece can come back anywhere, with anything. */
    for (size_t i = 0; i < count; i++)
        flow->defined[i] =
            has_side_entries && i > 0 && !is_opaque[i - 1] ? written | HP_ARGUMENT_REGISTERS : 0;
    flow->defined[0] = is_piece ? HP_ALL_SCRATCH : HP_ARGUMENT_REGISTERS | passing;
    flow->needed[count] = HP_ALL_SCRATCH;
    while (propagate(flow, is_opaque, HP_RESULT_REGISTERS | passing)) {
    }
    return NULL;
}

void hp_around_call(const hp_caller_flow *flow, uint64_t call, hp_register_set *before,
                    hp_register_set *after) {
    size_t index = index_of(&flow->body, call);
    bool known = index < flow->body.count;
    *before = known ? flow->defined[index] : HP_ALL_SCRATCH;
    *after = known ? flow->needed[index + 1] : HP_ALL_SCRATCH;
}
