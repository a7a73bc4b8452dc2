/* Where a patch's memory lies in the target, and the bytes and the record that go there. */
#pragma once

#include "elf/inlined.h"
#include "patch/sites/planned.h"

/* What a patch is made of, before it has an address. */
typedef struct {
    hp_program *program;
    const hp_records *records;
    const hp_request *request;
    const hp_planned_list *sites;
    const hp_zone_list *zones;
    const hp_fact_list *facts;   /* about generated code */
    const hp_inlining *inlining; /* of the patch's own code */
    hp_link *link;               /* each assembly sets its addresses */
    const char **types;          /* of the object's symbols, from hp_read_object_types */
} hp_blueprint;

/* One mapping of the patch. */
typedef struct {
    hp_range window; /* where it may lie */
    uint64_t near;   /* where it should */
    hp_range range;
    hp_buffer code;
} hp_area;

typedef HP_VECTOR(hp_area) hp_areas;

typedef struct {
    /* From hp_form_areas. The first area holds the patch. The others are islands of veneers, near
     * sites that are out of its reach. */
    hp_areas areas;
    size_t *area_of_site;

    /* From hp_assemble, which also fills the areas' code. */
    hp_buffer data;
    hp_range stack_guard; /* below the stack for hooks; empty if there is no stack */
    hp_record *record;

    /* From hp_choose_addresses. */
    hp_record *reused; /* a reverted patch whose memory this one takes over, or NULL */
} hp_placement;

/* Groups the sites by what they can reach. Each area provisionally starts at one of its sites. */
hp_error *hp_form_areas(const hp_blueprint *blueprint, hp_placement *placement);
/* Produces all bytes and the record for the addresses at which the areas now start. */
hp_error *hp_assemble(const hp_blueprint *blueprint, hp_placement *placement);
/* Moves the areas to free memory, or to that of an equal reverted patch, and assembles them
 * there. They must have been assembled where they are. */
hp_error *hp_choose_addresses(const hp_blueprint *blueprint, hp_placement *placement);

/* The part of hp_assemble that lists the patch's functions, hooks and facts in its record. */
hp_error *hp_describe_patch(const hp_blueprint *blueprint, hp_record *record);
