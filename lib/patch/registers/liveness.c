/* Two data-flow analyses: forwards for the registers that may be defined, and backwards for those
 * that may be needed. In doubt, both include a register. */
#include "patch/registers/liveness.h"

#include "arch/tls.h"
#include "patch/registers/clobbers.h"

/* The index of the instruction at the address, or the count if there is none. */
static size_t index_of(const hp_instructions *body, uint64_t address) {
    size_t rank = HP_RANK(body, address);
    return rank && body->items[rank - 1].address == address ? rank - 1 : body->count;
}

static bool merge(hp_register_set *into, hp_register_set more) {
    bool grows = more & ~*into;
    *into |= more;
    return grows;
}

/* In both analyses, row `count` stands for all code outside the body, and `is_opaque` marks the
 * calls of unknown code, which no value survives. Each returns whether its round changed anything.
 */
static bool propagate_defined(hp_liveness *liveness, const bool *is_opaque) {
    const hp_instructions *body = &liveness->body;
    bool changed = false;
    for (size_t i = 0; i < body->count; i++) {
        const hp_instruction *one = &body->items[i];
        hp_register_set out = (is_opaque[i] ? 0 : liveness->defined[i]) | one->writes |
                              (hp_is_call(one) ? HP_RESULT_REGISTERS : 0);
        if (hp_falls_through(one))
            changed |= merge(&liveness->defined[i + 1], out);
        if (one->relative.size && !hp_is_call(one))
            changed |= merge(&liveness->defined[index_of(body, one->target)], out);
    }
    return changed;
}

static bool propagate_needed(hp_liveness *liveness, const bool *is_opaque) {
    const hp_instructions *body = &liveness->body;
    bool changed = false;
    for (size_t i = body->count; i-- > 0;) {
        const hp_instruction *one = &body->items[i];
        bool never_returns = hp_is_call(one) && i + 1 == body->count && liveness->is_decoded;
        hp_register_set after =
            hp_falls_through(one) && !is_opaque[i] && !never_returns ? liveness->needed[i + 1] : 0;
        if (hp_is_call(one))
            after |= HP_ARGUMENT_REGISTERS;
        else if (one->relative.size)
            after |= liveness->needed[index_of(body, one->target)];
        else if (one->flow == HP_FLOW_RETURN)
            after = HP_RESULT_REGISTERS | liveness->passing;
        else if (one->flow == HP_FLOW_INDIRECT_JUMP)
            after = HP_ALL_SCRATCH;
        changed |= merge(&liveness->needed[i], one->reads | (after & ~one->overwrites));
    }
    return changed;
}

static hp_frame_origin frame_at(const hp_routine *routine, uint64_t address) {
    hp_frame_rule rule = {.base = -1};
    hp_module *module = routine->module;
    hp_module_frames(module);
    bool is_known = routine->patch ? hp_frame_rule_at(routine->patch->rules, address, &rule)
                                   : hp_frame_rule_at(module->rules, address - module->bias, &rule);
    return (hp_frame_origin){is_known, rule.base, rule.offset};
}

/* A patch's descriptors lie among its constants. Mistaking a constant for one only saves more
 * registers. */
static bool is_in_patch(const void *context, uint64_t address) {
    const hp_patch_code *patch = context;
    return hp_contains(hp_span(patch->code.address, patch->code.size), address);
}

static hp_error *decode(hp_program *program, hp_arena *arena, hp_liveness *liveness) {
    const hp_routine *routine = &liveness->routine;
    uint64_t end = 0;
    if (routine->patch) {
        HP_TRY(hp_load_patch_rules(program->arena, routine->patch));
        HP_TRY(hp_decode_patch_function(program, arena, routine->patch, routine->range,
                                        &liveness->body, &end));
        hp_fold_tls_descriptor_calls(&liveness->body, is_in_patch, routine->patch);
    } else {
        HP_TRY(hp_decode_as_compiled(program, arena, routine->range, &liveness->body, &end));
    }
    liveness->is_decoded = end == routine->range.end;
    return NULL;
}

/* Where the program calls another module through its PLT, a patch calls it directly. */
static bool is_opaque_call(const hp_program *program, const hp_routine *routine,
                           const hp_instruction *one) {
    if (routine->patch && one->flow == HP_FLOW_CALL) {
        const hp_module *callee = hp_module_at(program, one->target);
        if (callee != routine->module)
            return callee != NULL;
    }
    return hp_calls_unknown_code(program, one);
}

static void seed(const hp_program *program, hp_liveness *liveness, bool *is_opaque) {
    const hp_routine *routine = &liveness->routine;
    size_t count = liveness->body.count;
    hp_register_set written = 0;
    bool has_side_entries = false;
    for (size_t i = 0; i < count; i++) {
        const hp_instruction *one = &liveness->body.items[i];
        is_opaque[i] = is_opaque_call(program, routine, one);
        liveness->calls_out = liveness->calls_out || is_opaque[i];
        liveness->vector_size = (uint8_t)hp_max(liveness->vector_size, one->vector_size);
        written |= one->writes;
        has_side_entries =
            has_side_entries || (one->flow == HP_FLOW_INDIRECT_JUMP && !is_opaque[i]) ||
            (one->flow == HP_FLOW_BRANCH && !hp_contains(routine->range, one->target));
    }
    liveness->passing = liveness->calls_out ? 0 : HP_ALL_SCRATCH & ~written;
    /* A jump table or a cold piece can come back anywhere, with any register defined. */
    for (size_t i = 1; has_side_entries && i < count; i++)
        liveness->defined[i] =
            is_opaque[i - 1] ? 0 : written | HP_ARGUMENT_REGISTERS | liveness->passing;
    hp_frame_origin first = frame_at(routine, routine->range.start);
    bool is_cold_piece = first.is_known && !hp_frame_is_empty(first);
    liveness->defined[0] =
        is_cold_piece ? HP_ALL_SCRATCH : HP_ARGUMENT_REGISTERS | liveness->passing;
    liveness->needed[count] = HP_ALL_SCRATCH;
}

hp_error *hp_analyse_liveness(hp_program *program, hp_arena *arena, const hp_routine *routine,
                              hp_liveness *liveness) {
    bool *is_opaque = NULL;
    *liveness = (hp_liveness){.routine = *routine};
    HP_TRY(decode(program, arena, liveness));
    HP_NEW(arena, liveness->defined, liveness->body.count + 1);
    HP_NEW(arena, liveness->needed, liveness->body.count + 1);
    HP_NEW(arena, is_opaque, liveness->body.count + 1);
    seed(program, liveness, is_opaque);
    while (propagate_defined(liveness, is_opaque)) {
    }
    while (propagate_needed(liveness, is_opaque)) {
    }
    return NULL;
}

hp_call_state hp_state_at_call(const hp_liveness *liveness, uint64_t call) {
    size_t index = index_of(&liveness->body, call);
    bool is_known = index < liveness->body.count;
    return (hp_call_state){is_known ? liveness->defined[index] : HP_ALL_SCRATCH,
                           is_known ? liveness->needed[index + 1] : HP_ALL_SCRATCH,
                           frame_at(&liveness->routine, call)};
}
