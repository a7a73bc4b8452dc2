/* A coroutine in C stores __LINE__, and later switches on it. Without the source, that shows as a
 * function which stores the number of its own line, and also tests for that number. */
#include "client/builder/from_binaries/update.h"

typedef struct {
    hp_addresses stored; /* constants that equal the line which moves them */
    hp_addresses tested; /* constants that any other instruction has */
} line_constants;

static bool is_own_line(const hp_piece *code, uint64_t offset, int64_t number) {
    Dwarf_Die die = code->debug->die;
    Dwarf_Die unit;
    int line = 0;
    return dwarf_diecu(&die, &unit, NULL, NULL) &&
           dwarf_lineno(dwarf_getsrc_die(&unit, code->range.start + offset), &line) == 0 && line &&
           line == number;
}

static hp_error *list_constants(hp_decoder *decoder, hp_arena *arena, const hp_atom *code,
                                line_constants *found) {
    const uint8_t *bytes = code->section->bytes + code->range.start;
    uint64_t size = hp_size(code->range);
    hp_instruction one;
    for (uint64_t at = 0; at < size && hp_decode(decoder, bytes + at, size - at, at, &one);
         at += one.size) {
        if (!one.immediate.size || one.uses_stack || one.flow != HP_FLOW_NEXT)
            continue;
        if (!hp_only_moves_constant(&one))
            HP_PUSH(arena, &found->tested, (uint64_t)one.immediate.value);
        else if (hp_stores_constant(&one, bytes + at + one.size, size - at - one.size) &&
                 is_own_line(hp_piece_of(code), at, one.immediate.value))
            HP_PUSH(arena, &found->stored, (uint64_t)one.immediate.value);
    }
    HP_SORT(&found->stored, hp_compare_starts);
    HP_SORT(&found->tested, hp_compare_starts);
    return NULL;
}

static bool has_number(const hp_addresses *sorted, uint64_t number) {
    return HP_RANK(sorted, number) != HP_RANK(sorted, number - 1);
}

static bool have_same_numbers(const hp_addresses *one, const hp_addresses *other) {
    HP_EACH (number, one)
        if (!has_number(other, *number))
            return false;
    HP_EACH (number, other)
        if (!has_number(one, *number))
            return false;
    return true;
}

hp_error *hp_renumbers_line_states(hp_decoder *decoder, const hp_atom *function, bool *renumbers) {
    HP_SCRATCH(scratch);
    line_constants old = {0};
    line_constants new = {0};
    const hp_piece *running = hp_piece_of(function->twin);
    *renumbers = false;
    if (!running->debug || !hp_piece_of(function)->debug)
        return NULL;
    HP_TRY(list_constants(decoder, &scratch, function->twin, &old));
    /* A jump table has no constant for each case. One store alone may be a coincidence. */
    bool switches = running->scan.has_indirect_jump && old.stored.count > 2;
    HP_EACH (line, &old.stored)
        switches = switches || has_number(&old.tested, *line);
    if (!switches)
        return NULL;
    HP_TRY(list_constants(decoder, &scratch, function, &new));
    *renumbers = !have_same_numbers(&old.stored, &new.stored);
    return NULL;
}
