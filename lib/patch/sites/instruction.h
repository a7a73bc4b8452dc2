/* Finds the instruction at a place, and shows its neighbours in messages. */
#pragma once

#include "program/code.h"
#include "program/resolve.h"

typedef struct {
    hp_function function; /* empty if unknown */
    hp_instructions body; /* from the function's start to a little past the place */
    size_t index;         /* of the instruction at the place */
} hp_excerpt;

/* Refuses a place at which no instruction starts. */
hp_error *hp_find_instruction(hp_program *program, const hp_place *place, hp_excerpt *excerpt);
/* A few lines of disassembly, each after a newline, with a mark at the place. */
const char *hp_show_excerpt(hp_program *program, const hp_excerpt *excerpt);

/* How many decoded instructions follow the one at the place. */
static inline size_t hp_excerpt_rest(const hp_excerpt *excerpt) {
    return excerpt->body.count - excerpt->index - 1;
}

/* An executable mapping may also hold a file's constants and tables. */
bool hp_holds_code(const hp_program *program, uint64_t address);
