/* Reasons to refuse a patch whose sites could each be written, and notes on what may surprise. */
#pragma once

#include "patch/sites/planned.h"

/* What the checks read. */
typedef struct {
    hp_program *program;
    const hotpatch_options *options;
    const hp_records *records;
    const hp_request *request;
    const hp_planned_list *sites;
} hp_checked;

typedef HP_VECTOR(const hp_symbol *) hp_symbol_list;

/* Also gives the pinned module the name and the symbols that the patch has for it. */
hp_error *hp_check_pin(hp_program *program, const hp_request *request);

/* Drops each site that another edit gives the same value under another name, and adds that name to
 * `also_named`. Refuses different values for one site. */
hp_error *hp_merge_aliases(hp_arena *arena, hp_planned_list *sites, hp_symbol_list *also_named);
/* Refuses sites that overlap each other or an applied patch's, and redirects that form a circle. */
hp_error *hp_check_conflicts(const hp_checked *checked);

/* Refuses a transfer of control between Go and C. */
hp_error *hp_check_languages(const hp_checked *checked);

typedef struct {
    const hp_references *references; /* to the entries and their clones */
    const hp_symbol_list *also_named;
    hp_ranges replaced; /* all pieces of the functions whose entries change; merged */

    /* The results. */
    hp_zone_list *zones;     /* gains the clones that only replaced code calls */
    hp_return_kind *returns; /* one for each site: what the function at an entry returns */
} hp_copy_search;

/* Refuses an entry whose old code would go on running elsewhere, or is shared by other functions.
 */
hp_error *hp_check_copies(const hp_checked *checked, hp_copy_search *search);
/* Refuses "return N" for a function whose result is not an integer. */
hp_error *hp_check_results(const hp_checked *checked, const hp_return_kind *returns);
/* Notes a replacement that has its own copy of a variable that the old function uses. */
hp_error *hp_note_copied_statics(const hp_checked *checked);
