#include "unwind/steps.h"

enum {
    SET_BITS = 9,
    WAYS = 4
};

struct hp_frame_steps {
    hp_program *program;
    size_t misses;
    hp_frame_step sets[1 << SET_BITS][WAYS];
};

hp_error *hp_frame_steps_new(hp_program *program, hp_frame_steps **steps) {
    HP_NEW(program->arena, *steps, 1);
    (*steps)->program = program;
    /* Fault the cache's pages in now, and not while threads are stopped. */
    for (size_t i = 0; i < HP_COUNT((*steps)->sets); i++)
        *(volatile uint64_t *)&(*steps)->sets[i][0].address = 0;
    return NULL;
}

static hp_frame_step read_step(const hp_program *program, uint64_t address) {
    hp_module *module = hp_module_at(program, address);
    if (module)
        hp_module_frames(module);
    hp_frame_step step = {address, module ? HP_FRAME_INTRICATE : HP_FRAME_NO_TABLES, .rule = {0}};
    HP_EACH (addition, &program->additions)
        if (hp_contains(addition->range, address))
            step.kind = HP_FRAME_INTRICATE;
    if (!module || !hp_frame_rule_at(module->rules, address - module->bias, &step.rule))
        return step;
    if (step.rule.is_outermost)
        step.kind = HP_FRAME_ROOT;
    else if (step.rule.is_plain)
        step.kind = HP_FRAME_PLAIN;
    return step;
}

const hp_frame_step *hp_frame_step_at(hp_frame_steps *steps, uint64_t address) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    hp_frame_step *set = steps->sets[address * golden_ratio >> (64 - SET_BITS)];
    size_t way = 0;
    for (; way < WAYS && set[way].kind; way++)
        if (set[way].address == address)
            return &set[way];
    way = way < WAYS ? way : steps->misses++ % WAYS;
    set[way] = read_step(steps->program, address);
    return &set[way];
}
