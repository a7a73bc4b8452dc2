#include "program/shape.h"

#include "arch/convention.h"

#include <zlib.h>

enum {
    MAX_GAP = 256,   /* a forward jump over more bytes is taken for a tail call */
    MAX_PASSAGE = 32 /* instructions */
};

/* The first address from here on that is in none of the literals. */
static uint64_t skip_literals(hp_ranges *literals, uint64_t address) {
    hp_ranges_merge(literals);
    size_t rank = HP_RANK(literals, address);
    return rank ? hp_max(address, literals->items[rank - 1].end) : address;
}

static hp_error *note_literal(hp_arena *arena, const hp_instruction *load, hp_ranges *literals) {
    if (HP_HAS_LITERAL_POOLS && load->pc_relative && load->access_size)
        HP_PUSH(arena, literals, hp_span(load->target, load->access_size));
    return NULL;
}

/* Code may jump over a pool of the constants that it has loaded. Those go into `literals`. */
static bool follow(const hp_program *program, hp_arena *arena, hp_range range, uint64_t *end,
                   hp_ranges *literals) {
    uint64_t furthest = range.start;
    *end = range.start;
    for (hp_instruction one;;) {
        if (*end >= range.end || !hp_instruction_at(program, *end, &one) ||
            !hp_succeeded(note_literal(arena, &one, literals)))
            return false;
        bool stays =
            one.flow == HP_FLOW_BRANCH ||
            (one.flow == HP_FLOW_JUMP && *end != range.start && one.target - *end < MAX_GAP);
        if (stays && hp_contains(range, one.target))
            furthest = hp_max(furthest, one.target);
        *end += one.size;
        if (hp_falls_through(&one))
            continue;
        if (*end > furthest)
            return true;
        *end = hp_min(skip_literals(literals, *end), furthest);
    }
}

bool hp_follow_code(const hp_program *program, hp_range range, uint64_t *end) {
    HP_SCRATCH(scratch);
    return follow(program, &scratch, range, end, &(hp_ranges){0});
}

static uLong add_to_shape(const hp_program *program, hp_range code, uLong sum) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    hp_ignore(hp_decode_range(program, &scratch, code, &body, NULL));
    HP_EACH (one, &body) {
        hp_mask_operands(one);
        sum = crc32(sum, one->bytes, one->size);
    }
    return sum;
}

uint32_t hp_shape_of(const hp_program *program, hp_range range) {
    HP_SCRATCH(scratch);
    hp_ranges literals = {0};
    uLong sum = 1;
    follow(program, &scratch, range, &range.end, &literals);
    hp_ranges_merge(&literals);
    HP_EACH (pool, &literals) {
        if (!hp_overlap(range, *pool))
            continue;
        sum = add_to_shape(program, (hp_range){range.start, pool->start}, sum);
        range.start = pool->end;
    }
    return (uint32_t)add_to_shape(program, range, sum);
}

hp_passage hp_passage_to(const hp_program *program, hp_range method, uint64_t from, uint64_t to) {
    hp_passage way = {.keeps_arguments = true};
    hp_instruction one;
    for (int steps = 0; from != to; steps++) {
        if (steps == MAX_PASSAGE || !hp_instruction_at(program, from, &one) || one.uses_stack ||
            one.signs_return)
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
