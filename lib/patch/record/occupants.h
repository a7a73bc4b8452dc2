/* A JIT compiler frees its code and reuses the memory. A record therefore notes the *occupants* of
 * the memory that its sites lie in or lead to, and these functions tell whether they are still
 * there. */
#pragma once

#include "patch/record/record.h"
#include "program/generated.h"

hp_fact hp_occupant_fact(hp_program *program, hp_fact_kind kind, const hp_generated *code,
                         bool with_shape);

static inline bool hp_is_occupant(const hp_fact *fact) {
    return fact->kind == HP_FACT_HOST || fact->kind == HP_FACT_DESTINATION;
}

bool hp_has_occupants(const hp_record *record);
/* What the runtime has done to the occupant, for a message. NULL if it is unchanged. */
const char *hp_occupant_fate(hp_program *program, const hp_fact *fact);
/* For an HP_FACT_METHOD: a copy that the runtime has compiled since, or NULL. */
const hp_generated *hp_later_copy(hp_program *program, const hp_record *record,
                                  const hp_fact *fact);
/* Sets HP_SITE_EVICTED on the sites whose code the runtime has freed or replaced. */
void hp_mark_evicted(hp_program *program, hp_record *record);
