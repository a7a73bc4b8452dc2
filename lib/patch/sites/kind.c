#include "patch/sites/kind.h"

#include <string.h>

const hp_instruction *hp_far_transfer(const hp_instruction *load, size_t rest) {
    for (size_t i = 1; load->loads_register && i <= rest && i <= HP_FAR_LOOKAHEAD; i++) {
        if (load[i].through_register == load->loads_register)
            return &load[i];
        if (load[i].flow != HP_FLOW_NEXT ||
            (!load[i].is_part && (load[i].reads | load[i].writes) & load->writes))
            break;
    }
    return NULL;
}

#define MATCHER(name, condition)                                                                   \
    static bool name(const hp_program *program, const hp_instruction *one, size_t rest) {          \
        (void)program, (void)rest;                                                                 \
        return condition;                                                                          \
    }

MATCHER(is_call, one->relative.size && one->flow == HP_FLOW_CALL)
MATCHER(is_jump, one->relative.size && one->flow == HP_FLOW_JUMP)
MATCHER(is_branch, one->relative.size && one->flow == HP_FLOW_BRANCH)
MATCHER(is_far, hp_far_transfer(one, rest) != NULL)
MATCHER(is_import,
        one->flow != HP_FLOW_NEXT && one->pc_relative && hp_import_at(program, one->target))
MATCHER(has_immediate, one->immediate.size && !one->is_nop)
MATCHER(has_displacement, one->displacement.size && !one->is_nop)
MATCHER(is_long_nop, (one->is_nop && hp_can_hold_jump(one)))

#define TAKES(action) HP_ACTION_BIT(HP_##action)

/* An instruction is of the first kind that matches it. */
// clang-format off
static const hp_kind_traits table[HP_SITE_KINDS] = {
    [HP_SITE_ANY] = {"any", .is_code = true},
    [HP_SITE_ENTRY] = {"entry", .is_code = true,
        .actions = TAKES(SET) | TAKES(WRAP) | TAKES(RETURN) | TAKES(TRAP),
        .holder = HP_IN_NEW_JUMP, .meaning = HP_MEANS_CALLEE, .gate = HP_GATE_AT_ENTRY},
    [HP_SITE_CALL] = {"call", .is_code = true, .matches = is_call,
        .actions = TAKES(SET) | TAKES(SKIP),
        .holder = HP_IN_TARGET, .meaning = HP_MEANS_CALLEE, .gate = HP_GATE_AT_CALL},
    [HP_SITE_JUMP] = {"jump", .is_code = true, .matches = is_jump,
        .actions = TAKES(SET) | TAKES(SKIP) | TAKES(ALWAYS) | TAKES(NEVER),
        .holder = HP_IN_TARGET, .meaning = HP_MEANS_JUMP_TARGET},
    [HP_SITE_BRANCH] = {"branch", .is_code = true, .matches = is_branch,
        .also_asked_as = HP_SITE_JUMP,
        .actions = TAKES(SET) | TAKES(SKIP) | TAKES(ALWAYS) | TAKES(NEVER),
        .holder = HP_IN_TARGET, .meaning = HP_MEANS_JUMP_TARGET},
    [HP_SITE_FAR] = {"far", .is_code = true, .matches = is_far,
        .actions = TAKES(SET),
        .holder = HP_IN_IMMEDIATE, .meaning = HP_MEANS_CALLEE, .gate = HP_GATE_AT_CALL},
    [HP_SITE_IMPORT] = {"import", .matches = is_import,
        .actions = TAKES(SET),
        .holder = HP_IN_SLOT, .meaning = HP_MEANS_CALLEE},
    [HP_SITE_IMMEDIATE] = {"immediate", "imm", .is_code = true, .matches = has_immediate,
        .is_operand = true, .actions = TAKES(SET),
        .holder = HP_IN_IMMEDIATE, .meaning = HP_MEANS_NUMBER},
    [HP_SITE_DISPLACEMENT] = {"displacement", "disp", .is_code = true, .matches = has_displacement,
        .is_operand = true, .actions = TAKES(SET),
        .holder = HP_IN_DISPLACEMENT, .meaning = HP_MEANS_NUMBER},
    [HP_SITE_NOP] = {"nop", .is_code = true, .matches = is_long_nop,
        .actions = TAKES(JUMP_TO) | TAKES(CALL_TO),
        .holder = HP_IN_NEW_JUMP, .meaning = HP_MEANS_JUMP_TARGET, .gate = HP_GATE_MID_FUNCTION},
    [HP_SITE_DATA] = {"data",
        .actions = TAKES(SET),
        .holder = HP_IN_SLOT, .meaning = HP_MEANS_NUMBER},
    [HP_SITE_PAIR] = {"pair", .has_two_values = true,
        .actions = TAKES(SET),
        .holder = HP_IN_SLOT, .meaning = HP_MEANS_NUMBER},
    [HP_SITE_HOP] = {"hop", .is_code = true,
        .holder = HP_IN_NEW_JUMP, .meaning = HP_MEANS_JUMP_TARGET},
};
// clang-format on

const hp_kind_traits *hp_traits(hp_site_kind kind) {
    return &table[kind];
}

const char *hp_site_kind_name(hp_site_kind kind) {
    return table[kind].name;
}

bool hp_is_code_kind(hp_site_kind kind) {
    return table[kind].is_code;
}

hp_site_kind hp_kind_named(const char *word) {
    for (hp_site_kind kind = HP_SITE_ANY; kind < HP_SITE_KINDS; kind++) {
        const hp_kind_traits *traits = &table[kind];
        if (traits->actions &&
            (strcasecmp(word, traits->name) == 0 ||
             (traits->abbreviation && strcasecmp(word, traits->abbreviation) == 0)))
            return kind;
    }
    return HP_SITE_ANY;
}

size_t hp_site_kinds_of(const hp_program *program, const hp_instruction *instruction, size_t rest,
                        hp_site_kind kinds[2]) {
    size_t count = 0;
    for (hp_site_kind kind = HP_SITE_ANY;
         kind < HP_SITE_KINDS && count < 2 && !instruction->is_part; kind++) {
        const hp_kind_traits *traits = &table[kind];
        bool has_room = count == 0 || (table[kinds[0]].is_operand && traits->is_operand);
        if (has_room && traits->matches && traits->matches(program, instruction, rest))
            kinds[count++] = kind;
    }
    return count;
}

hp_field hp_value_field(hp_site_kind kind, const hp_instruction *instruction) {
    switch (table[kind].holder) {
    case HP_IN_NEW_JUMP:
        return hp_jump_field();
    case HP_IN_TARGET:
        return instruction->relative;
    case HP_IN_IMMEDIATE:
        return instruction->immediate;
    case HP_IN_DISPLACEMENT:
        return instruction->displacement;
    case HP_IN_SLOT:
        break;
    }
    return (hp_field){0};
}

uint64_t hp_site_value(const hp_program *program, const hp_site *site,
                       const hp_instruction *original, const uint8_t *bytes) {
    hp_holder holder = table[site->kind].holder;
    hp_instruction now;
    if (holder == HP_IN_SLOT)
        return hp_load(bytes, hp_min(site->size, sizeof(uint64_t)));
    if (!hp_decode_site(program->decoder, bytes, site->size, site->address, original, &now))
        return 0;
    if (holder == HP_IN_IMMEDIATE || (holder == HP_IN_DISPLACEMENT && !now.pc_relative))
        return (uint64_t)hp_value_field(site->kind, &now).value;
    return now.target;
}
