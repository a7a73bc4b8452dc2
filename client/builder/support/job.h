/* Other programs, run without a shell. */
#pragma once

#include "base/arena.h"

#include <sys/types.h>

/* A directory that a job sees in place of another. */
typedef struct {
    const char *shown, *hidden;
} overlay;

typedef struct {
    hp_strings arguments;
    const char *program;      /* by default the first argument, from PATH */
    hp_strings settings;      /* NAME=VALUE */
    bool has_own_environment; /* the settings are all of it */
    const char *directory;
    const overlay *view;
    const char *log; /* takes its output and errors; by default they go where our errors do */
    /* Called every so often while it runs. */
    void (*on_tick)(void *context);
    void *context;

    pid_t pid;
    int code; /* its exit code, or 128 and its signal */
} job;

/* From now on SIGINT, SIGTERM, SIGHUP and SIGPIPE end the jobs with all that they started, and make
 * the functions below fail, so that we can clean up. */
void jobs_catch_signals(void);
/* The signal that came, or 0. */
int jobs_interruption(void);

/* A program that cannot be started says so in its log, and has the code 127. */
hp_error *job_run(job *one);
/* As many at a time as there are processors. */
hp_error *jobs_run(job *all, size_t count);
/* Fails, with the end of its log, unless its code is 0. */
hp_error *job_check(const job *one, const char *what);
/* Whether the kernel lets us give jobs this view. */
bool overlay_is_possible(const overlay *view);
