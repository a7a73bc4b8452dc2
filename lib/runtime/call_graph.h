/* The functions that some functions lead to, within their own module. */
#pragma once

#include "program/code.h"

typedef enum {
    HP_BY_TAIL_CALL,     /* those that take over the caller's frame */
    HP_BY_ANY_REFERENCE, /* those that are called, or whose address is taken */
} hp_edge_kind;

typedef struct {
    hp_ranges functions; /* merged; the roots are among them */
    hp_ranges locks;     /* merged: variables that they may use as locks */
} hp_closure;

/* Adds to the closure. Roots outside the module are passed over. */
hp_error *hp_follow_functions(hp_program *program, const hp_module *module,
                              const hp_addresses *roots, hp_edge_kind edges, hp_closure *closure);
/* Whether the function at this address may use one of those locks, or cannot be read. */
bool hp_shares_lock(hp_program *program, uint64_t address, const hp_closure *closure);
