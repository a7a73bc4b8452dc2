/* What a patch needs, and has to remember, where its sites meet generated code. */
#pragma once

#include "patch/sites/planned.h"

/* Sets HP_SITE_REPROTECTED and `preservation.realigns` in the sites that need them. Adds to `facts`
 * the generated code that holds the sites or their destinations, and every present copy of
 * `methods`.
 */
hp_error *hp_note_generated_code(hp_program *program, const hp_strings *methods,
                                 hp_planned_list *sites, hp_fact_list *facts);
