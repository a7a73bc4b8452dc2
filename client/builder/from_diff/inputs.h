/* Which of the changed files each unit reads. Files go by their names without a directory, because
 * a build may compile copies of them. */
#pragma once

#include "client/builder/workspace/records.h"

typedef struct {
    const build_records *records;
    hp_strings *names; /* for each of its units; sorted */
} unit_inputs;

hp_error *inputs_read(hp_arena *arena, const build_records *records, const hp_strings *touched,
                      unit_inputs *inputs);
/* `unit` must be one of the records' own. */
const hp_strings *inputs_of(const unit_inputs *inputs, const compilation *unit);
