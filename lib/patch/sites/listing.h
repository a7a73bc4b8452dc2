/* Listings for people who are looking for a site. */
#pragma once

#include "patch/sites/show.h"
#include "program/code.h"

/* The shortest spelling of a function's start that resolves to it. */
const char *hp_spell_function(hp_program *program, const hp_function *function);

/* `pattern` is a glob, or NULL for all. */
hp_error *hp_list_symbols(hp_program *program, const char *pattern,
                          const hotpatch_symbol **symbols);
hp_error *hp_list_function_sites(hp_program *program, const hp_records *records, const char *name,
                                 const hotpatch_site **sites);
/* The calls, operands and slots that refer to a place. */
hp_error *hp_list_referring_sites(hp_program *program, const hp_records *records, const char *name,
                                  const hotpatch_site **sites);
/* `name` is a place, or a function of an applied patch. */
hp_error *hp_disassemble(hp_program *program, const hp_records *records, const char *name,
                         const hotpatch_line **lines);
