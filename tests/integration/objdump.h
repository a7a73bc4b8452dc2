/* What the comparison with objdump takes from the file of each architecture. */
#pragma once

#include "patch/sites/kind.h"
#include "tests/support/product.h"

typedef struct {
    uint64_t address;
    char *text;
} line;

/* One instruction, within its function as each side has it. */
typedef struct {
    const hp_instruction *ours;
    size_t rest; /* how many instructions follow it */
    const line *theirs, *their_first;
    uint64_t bias;
    hp_site_kind kinds[2];
    size_t kind_count;
} compared;

/* `unlisted` may get the reason why a number that objdump shows is no site. */
bool agrees_with_objdump(const compared *both, const char **unlisted);
