/* Finds the direct calls whose return address is on top of the stack when a function is entered:
 * its own callers, those of functions that jump to it, and those that applied patches send to it.
 */
#pragma once

#include "patch/registers/clobbers.h"
#include "patch/registers/liveness.h"

/* An applied patch's entry, call or jump that leads to a function of the program. */
typedef struct {
    uint64_t destination;
    const hp_site *site;
    uint64_t address; /* of the overwritten instruction: the hop, if the site is a trampoline */
} hp_applied_route;

typedef struct {
    const hp_record *record;
    hp_patch_code code;
} hp_applied_patch;

/* The program's call graph, as applied patches have changed it. */
typedef struct {
    hp_program *program;
    hp_diversions diversions;           /* sorted */
    HP_VECTOR(hp_applied_route) routes; /* sorted */
    HP_VECTOR(hp_applied_patch) patches;
    bool has_read_patches;
} hp_call_graph;

hp_error *hp_read_call_graph(hp_program *program, const hp_records *records, hp_call_graph *graph);

typedef struct {
    hp_range instruction;
    hp_routine caller; /* with an empty range if nothing describes it */
} hp_direct_call;

typedef struct {
    HP_VECTOR(hp_direct_call) calls;
    hp_addresses
        thunk_returns; /* the return addresses of applied patches' thunks that lead there */
} hp_callers;

/* `known`, unless NULL, already holds the module's references to the function's start. */
hp_error *hp_find_callers(hp_call_graph *graph, hp_arena *arena, const hp_routine *function,
                          const hp_references *known, hp_callers *callers);
/* The same within one patch: its calls that arrive at `function`, which lies in `module`. */
hp_error *hp_find_callers_in_patch(hp_arena *arena, hp_patch_code *patch, hp_module *module,
                                   uint64_t function, hp_callers *callers);
