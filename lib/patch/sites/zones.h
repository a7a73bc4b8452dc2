/* Zones: code that no thread may be in when a patch is applied or reverted. */
#pragma once

#include "patch/sites/planned.h"

/* Adds the function with its cold parts. `when` holds HP_ZONE_ flags. */
hp_error *hp_add_function_zones(hp_program *program, const hp_function *function, uint64_t when,
                                hp_zone_list *zones);
/* Adds the functions that a request wants off all stacks. */
hp_error *hp_add_named_zones(hp_program *program, const hp_strings *names, hp_zone_list *zones);
/* Adds the program's own functions that entries are redirected to, for the revert. */
hp_error *hp_add_destination_zones(hp_program *program, const hp_planned_list *sites,
                                   hp_zone_list *zones);
