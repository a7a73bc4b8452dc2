/* Checks of what a change will do once it is written. */
#pragma once

#include "patch/checks/checks.h"

/* Notes a site that the process does not use, and applied sites that the patch puts out of use. */
hp_error *hp_note_unused_sites(const hp_checked *checked);
/* Refuses or notes new code that does not suit the callers of the old. `references` lead to the
 * entries. `returns` has an item for each site, and gains what more is learned. */
hp_error *hp_check_signatures(const hp_checked *checked, const hp_references *references,
                              hp_return_kind *returns);
/* Refuses a wrapper that calls a function which returns twice. */
hp_error *hp_check_returning_twice(const hp_checked *checked);
/* Refuses a patch whose code would run on a stack that is not executable. */
hp_error *hp_check_executable_stack(const hp_checked *checked);
