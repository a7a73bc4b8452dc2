/* Where an indirect branch may land in a page whose branches the processor checks. */
#pragma once

#include "arch/instruction.h"

typedef struct {
    bool is_call;
    int through_register; /* as in hp_instruction; 0 if that is not known */
} hp_indirect_branch;

bool hp_may_land_on(const hp_instruction *destination, hp_indirect_branch branch);
