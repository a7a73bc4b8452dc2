/* The ways by which a process's unwinders reach the C library's look-ups, and the writes that lead
 * them through the bridge.
 *
 * With a dynamic linker only data changes: the slots that it has filled, and the symbols from which
 * it will fill those of libraries that are loaded later. Where the program has a look-up of its
 * own, as a static one does, its calls change. */
#pragma once

#include "arch/sequence.h"
#include "runtime/bridge.h"

typedef HP_VECTOR(hp_write) hp_routes;

/* Sets `originals`, `pointers` and `calls` in a header that is zero. */
hp_error *hp_find_lookups(hp_program *program, hp_bridge_header *bridge);

static inline bool hp_has_lookups(const hp_bridge_header *bridge) {
    return bridge->originals[HP_FIND_OBJECT] || bridge->originals[HP_ITERATE_PHDR];
}

/* Where a bridge for those look-ups may lie. */
hp_range hp_bridge_window(const hp_bridge_header *bridge);
/* Why an exception would not get past a patch even with a bridge, or NULL. */
const char *hp_why_exceptions_cannot_pass(hp_program *program);

/* The writes that are still needed, in the order in which to make them. */
hp_error *hp_routes_to_bridge(hp_program *program, const hp_bridge_header *bridge,
                              hp_routes *routes);
/* The writes that restore the program's code. What was written to data stays. */
hp_error *hp_routes_from_bridge(hp_program *program, const hp_bridge_header *bridge,
                                hp_routes *routes);
