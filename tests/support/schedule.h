/* Runs rows of tests side by side, each in a process of its own. */
#pragma once

#include "tests/support/support.h"

typedef struct {
    const char *name, *file;
    int row;
    bool runs_alone;
    const void *context;
} job;

/* Starts the jobs in order, and returns how many failed. One runs for each processor. While those
 * leave processors idle, because they only wait, more are started. JOBS=N fixes the number. */
int run_jobs(const job *jobs, size_t count, bool (*passes)(const job *));
