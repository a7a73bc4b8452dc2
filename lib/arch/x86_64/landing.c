#include "arch/landing.h"

/* Linux does not enforce endbr64 in programs. */
bool hp_may_land_on(const hp_instruction *destination, hp_indirect_branch branch) {
    (void)destination, (void)branch;
    return true;
}
