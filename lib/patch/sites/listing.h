/* Listings for people who are looking for a site. */
#pragma once

#include "patch/sites/show.h"

/* `pattern` is a glob, or NULL for all. */
hp_error *hp_list_symbols(hp_program *program, const char *pattern,
                          const hotpatch_symbol **symbols);
hp_error *hp_list_function_sites(hp_program *program, const char *name,
                                 const hotpatch_site **sites);
/* The calls, operands and slots that refer to a place. */
hp_error *hp_list_referring_sites(hp_program *program, const char *name,
                                  const hotpatch_site **sites);
