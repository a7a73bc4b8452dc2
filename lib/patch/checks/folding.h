/* A compiler or linker may give one copy of code to several functions that compile alike. A jump at
 * its entry would then change them all. */
#pragma once

#include "patch/checks/checks.h"

/* `instances` is NULL if debug information does not describe the function. */
hp_error *hp_check_folding(const hp_checked *checked, const hp_planned *planned,
                           const hp_symbol_list *also_named, const hp_instances *instances);
