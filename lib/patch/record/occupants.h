/* Whether the generated code that a patch was put into, or leads to, is still what it was. */
#pragma once

#include "patch/record/record.h"
#include "program/generated.h"

hp_fact hp_occupant_fact(hp_program *program, hp_fact_kind kind, const hp_generated *code,
                         bool with_shape);

static inline bool hp_is_occupant(const hp_fact *fact) {
    return fact->kind == HP_FACT_HOST || fact->kind == HP_FACT_DESTINATION;
}

bool hp_has_occupants(const hp_record *record);
/* What the runtime has done to it, or NULL. */
const char *hp_occupant_fate(hp_program *program, const hp_fact *fact);
/* For an HP_FACT_METHOD: a copy that the runtime has compiled since, or NULL. */
const hp_generated *hp_later_copy(hp_program *program, const hp_record *record,
                                  const hp_fact *fact);
/* Flags the sites whose bytes are no longer ours to write. */
void hp_mark_evicted(hp_program *program, hp_record *record);
