/* Makes a random program and a diff for it, from the parts in tests/projects/random.
 *
 * Each part defines a probe. The diff changes what the probes answer, and never what they store for
 * an argument below FIRST_NEW_ARGUMENT. So the old program, the rebuilt one and a patched process
 * hold the same state after the same questions. Larger arguments reach only the state that the
 * diff adds.
 *
 * In a part:
 *     @        is the number of this use of it
 *     $K       is a constant, and $C one that the diff may change
 *     $E       is an expression of x that may call helpers, and $V one that the diff may change
 *     $L       is a function's linkage and attributes
 *     -1, +1   begin the old and new lines of edit 1, which the diff may or may not make */
#pragma once

#include "tests/support/support.h"

enum {
    RANDOM_PROBES = 8,
    FIRST_NEW_ARGUMENT = 100
};

/* The text for unpack_text. Its probes are p0, p1 and so on. */
char *random_program(uint64_t *state, bool is_cxx);
