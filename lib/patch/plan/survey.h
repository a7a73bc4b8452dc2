/* Listings for people who are looking for a site. */
#pragma once

#include "patch/record/record.h"

hp_error *hp_survey_symbols(hp_program *program, const char *pattern,
                            const hotpatch_symbol **symbols);
hp_error *hp_survey_function(hp_program *program, const char *name, const hotpatch_site **sites);
hp_error *hp_survey_references(hp_program *program, const char *name, const hotpatch_site **sites);
/* What these bytes would be at the site: instructions or a value, with symbols. */
const char *hp_show_site(hp_program *program, const hp_site *site, const uint8_t *bytes);
