/* An applied patch may run its own version of a function without passing that function's entry: it
 * calls its replacement directly, or the compiler has inlined the function into it. A later patch
 * of the entry would not reach that code. */
#pragma once

#include "patch/checks/checks.h"
#include "patch/checks/findings.h"

/* A copy in an applied patch, under the name or the address of the function that it copies. */
typedef struct {
    const char *key;
    const hp_record *record;
    const hp_fact *fact;
} hp_earlier_copy;

typedef HP_VECTOR(hp_earlier_copy) hp_earlier_copies;

/* Gathers the inlined copies in the patches that stay applied, and notes the patches whose copies
 * are unknown. */
hp_error *hp_index_earlier_copies(const hp_checked *checked, hp_earlier_copies *index);
hp_error *hp_find_earlier_copies(const hp_checked *checked, const hp_earlier_copies *index,
                                 const hp_planned *planned, hp_findings *copies);
