#include "unwind/steps.h"

#include "elf/symbol_file.h"

#include <string.h>
#include <sys/mman.h>

enum {
    SET_BITS = 9,
    WAYS = 4
};

typedef struct {
    uint64_t tables; /* their address in the target */
    hp_frame_rules *rules;
} learnt_rules;

struct hp_frame_steps {
    hp_program *program;
    HP_VECTOR(learnt_rules) learnt;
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

static hp_frame_rules *learnt_rules_of(const hp_frame_steps *steps, const hp_frames *frames) {
    HP_EACH (learnt, &steps->learnt)
        if (learnt->tables == frames->section.start)
            return learnt->rules;
    return NULL;
}

/* libdw reads rules only from an ELF file, so the tables are wrapped in one. */
hp_error *hp_frame_steps_learn(hp_frame_steps *steps, const hp_frames *frames) {
    hp_arena *arena = steps->program->arena;
    hp_image *image = NULL;
    if (learnt_rules_of(steps, frames))
        return NULL;
    int fd = memfd_create("unwind tables", MFD_CLOEXEC);
    if (fd < 0)
        return hp_fail_errno("cannot make a file in memory");
    HP_TRY(hp_defer_close(arena, fd));
    HP_TRY(
        hp_write_symbol_file(fd, frames->bytes, frames->section, frames->section, &(hp_labels){0}));
    HP_TRY(hp_image_open(arena, fd, &image));
    HP_PUSH(arena, &steps->learnt, (learnt_rules){frames->section.start, hp_frame_rules_of(image)});
    memset(steps->sets, 0, sizeof steps->sets);
    return NULL;
}

static hp_frame_step read_step(const hp_frame_steps *steps, uint64_t address) {
    const hp_program *program = steps->program;
    hp_module *module = hp_module_at(program, address);
    if (module)
        hp_module_frames(module);
    hp_frame_step step = {address, module ? HP_FRAME_INTRICATE : HP_FRAME_NO_TABLES, .rule = {0}};
    hp_frame_rules *rules = module ? module->rules : NULL;
    HP_EACH (addition, &program->additions) {
        if (module || !hp_contains(addition->range, address))
            continue;
        step.kind = HP_FRAME_INTRICATE;
        rules = learnt_rules_of(steps, &addition->frames);
    }
    if (!hp_frame_rule_at(rules, address - (module ? module->bias : 0), &step.rule))
        return step;
    /* No thread begins in a patch. */
    if (step.rule.is_outermost && module)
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
    set[way] = read_step(steps, address);
    return &set[way];
}
