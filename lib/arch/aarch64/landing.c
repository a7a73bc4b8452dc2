#include "arch/landing.h"

#include "arch/aarch64/words.h"

#define BTI_J UINT32_C(0xd503249f)

/* A jump through x16 or x17 may be a tail call, so either kind of pad takes it. */
bool hp_may_land_on(const hp_instruction *destination, hp_indirect_branch branch) {
    a64 word = word_at(destination->bytes);
    bool is_either = branch.through_register == IP0 + 1 || branch.through_register == IP1 + 1;
    return (destination->is_landing_pad && (branch.is_call || is_either)) ||
           (!branch.is_call && (word == BTI_J || word == BTI_JC));
}
