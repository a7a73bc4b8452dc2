/* Benchmarks are tests that print figures. They assert that the work was done, never how fast. */
#pragma once

#include "tests/support/product.h"

enum {
    RUNS = 11
};

/* All times are in milliseconds. */
double now_ms(void);

typedef struct {
    double values[4 * RUNS];
    size_t count;
} series;

void record(series *all, double value);
double median(series *all);
double worst(series *all);

typedef struct {
    double time;
    json_t *reply;         /* its parameters, if it printed JSON */
    double peak_megabytes; /* of the command and the children that it waited for */
} outcome;

/* Runs a command without a shell, which would take a processor too. Words are split at spaces. */
PRINTF(1) outcome timed(const char *command, ...);
double reported_ms(const outcome *run, const char *field);

/* Starts ./victim, which must have been built, and must answer on the board of stall.h. */
victim start_with_board(const char *arguments);
/* The same for the program of stall.c. */
victim start_stalling(long threads, long depth, long mappings);
void stop(victim *target);
/* The longest time that the victim's busy thread has stood still since the last call. */
double take_stall(void);
long stalling_result(void);
/* The time that a bare program needs to interrupt all threads, read their registers and detach. */
double floor_ms(pid_t pid);

/* Builds ./fixN.o for each run N, with RUN defined as N. They differ, so each is loaded anew. */
void build_fresh_patches(const char *source);
/* The source of functions f0, f1 and so on, and that of a patch which replaces them all. */
const char *many_functions(size_t count);
const char *many_replacements(size_t count);

/* One cell of a table: the median, the worst, and whether the median meets the limit, if not 0. */
const char *against(series *all, double limit);
