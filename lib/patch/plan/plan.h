/* From a request to the bytes that carry it out. Planning reads the target and never stops it.
 *
 * Only plan.c writes a plan. It hands each step the parts that the step reads, and keeps its
 * results. The steps are in sites/, link/, entry/, checks/, registers/ and layout/. */
#pragma once

#include "patch/layout/layout.h"

typedef struct {
    /* Set by the caller, who leaves the rest zero. */
    hp_arena *arena; /* the program's */
    hp_program *program;
    const hotpatch_options *options;
    const hp_records *records;
    hp_request request;

    /* From hp_plan_sites, which also completes the request. */
    hp_planned_list sites;
    hp_link link;
    hp_zone_list zones;
    hp_references references; /* to the entries and their clones */
    hp_return_kind *returns;  /* one for each site */
    hp_fact_list facts;
    hp_inlining inlining;
    const char **types; /* of the patch's variables */

    /* From hp_plan_place; hp_placement describes them. */
    hp_areas areas;
    hp_buffer data;
    hp_range stack_guard;
    hp_record *record;
    hp_record *reused;
} hp_plan;

/* Finds the sites, and checks all that does not depend on where the patch will lie. */
hp_error *hp_plan_sites(hp_plan *plan);
/* Chooses the patch's memory, and produces its bytes and its record. It may be called again if that
 * memory has been taken meanwhile. */
hp_error *hp_plan_place(hp_plan *plan);
