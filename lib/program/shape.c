#include "program/shape.h"

#include "arch/convention.h"

#include <zlib.h>

enum {
    MAX_GAP = 256,   /* a forward jump over more bytes is taken for a tail call */
    MAX_PASSAGE = 32 /* instructions */
};

bool hp_follow_code(const hp_program *program, hp_range range, uint64_t *end) {
    uint64_t furthest = range.start;
    hp_instruction one;
    *end = range.start;
    do {
        if (*end >= range.end || !hp_instruction_at(program, *end, &one))
            return false;
        bool stays =
            one.flow == HP_FLOW_BRANCH ||
            (one.flow == HP_FLOW_JUMP && *end != range.start && one.target - *end < MAX_GAP);
        if (stays && hp_contains(range, one.target))
            furthest = hp_max(furthest, one.target);
        *end += one.size;
    } while (hp_falls_through(&one) || *end <= furthest);
    return true;
}

uint32_t hp_shape_of(const hp_program *program, hp_range range) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    uLong sum = 1;
    hp_follow_code(program, range, &range.end);
    hp_ignore(hp_decode_range(program, &scratch, range, &body, NULL));
    HP_EACH (one, &body) {
        hp_mask_operands(one);
        sum = crc32(sum, one->bytes, one->size);
    }
    return (uint32_t)sum;
}

hp_passage hp_passage_to(const hp_program *program, hp_range method, uint64_t from, uint64_t to) {
    hp_passage way = {.keeps_arguments = true};
    hp_instruction one;
    for (int steps = 0; from != to; steps++) {
        if (steps == MAX_PASSAGE || !hp_instruction_at(program, from, &one) || one.uses_stack)
            return way;
        bool is_taken =
            (one.flow == HP_FLOW_JUMP || (one.flow == HP_FLOW_BRANCH && one.target == to)) &&
            hp_contains(method, one.target);
        if (!is_taken && !hp_falls_through(&one))
            return way;
        way.tests = way.tests || one.flow == HP_FLOW_BRANCH;
        way.keeps_arguments = way.keeps_arguments && !hp_writes_argument(&one);
        way.keeps_branch =
            way.keeps_branch || (one.flow == HP_FLOW_BRANCH && hp_contains(method, one.target));
        way.ends_in_padding = one.is_nop;
        from = is_taken ? one.target : hp_next_address(&one);
    }
    way.arrives = true;
    return way;
}

bool hp_could_be_entry(const hp_program *program, hp_range function, uint64_t address) {
    HP_SCRATCH(scratch);
    hp_instructions before = {0};
    uint64_t end = 0;
    if (hp_passage_to(program, function, function.start, address).arrives)
        return true;
    if (!hp_succeeded(hp_decode_range(program, &scratch, (hp_range){function.start, address},
                                      &before, &end)) ||
        end != address)
        return false;
    while (before.count && before.items[before.count - 1].is_nop)
        before.count--;
    return before.count && !hp_falls_through(&before.items[before.count - 1]);
}
