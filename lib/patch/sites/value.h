/* What an edit's value means at its site, and whether the site holds what --expect says. */
#pragma once

#include "patch/sites/planned.h"
#include "runtime/managed.h"

typedef struct {
    hp_program *program;
    hp_managed_runtimes *runtimes;
    const hp_records *records;
    const hp_link *link; /* with its externs bound; unused unless the edits come from a file */
} hp_evaluator;

/* Also refuses a destination that is not the start of a function or an instruction. */
hp_error *hp_evaluate_values(const hp_evaluator *evaluator, const hp_planned *planned,
                             hp_values *values);
/* For an edit that has `expect`. */
hp_error *hp_check_expectation(const hp_evaluator *evaluator, const hp_planned *planned);
