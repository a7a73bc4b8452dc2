/* Makes three patches of one source, which gives a place and a function that does the same job:
 *
 *   by default   a plain patch, which replaces the place with that function
 *   -DWRAPPER    a wrapper, which calls the program's own code
 *   -DHOOKS      the plain patch, with load and unload hooks that allocate */
#pragma once

#include "counters.h"

#include <hotpatch/patch.h>
#include <stdlib.h>

__attribute__((used)) static volatile wild_counters counters = {.marker = WILD_MARKER};

#ifdef WRAPPER
#define ENTER(place, function) HOTPATCH_WRAP(place, counted, next)
#define NEXT(function) static __typeof__(function) *next
#else
#define ENTER(place, function) HOTPATCH_REPLACE(place, counted)
#define NEXT(function) static __typeof__(function) *const next = function
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): a type, and two lists that bring their parentheses
#define PATCH(place, function, type, parameters, arguments)                                        \
    NEXT(function);                                                                                \
    static type counted parameters {                                                               \
        __atomic_add_fetch(&counters.calls, 1, __ATOMIC_RELAXED);                                  \
        return next arguments;                                                                     \
    }                                                                                              \
    ENTER(place, function)
// NOLINTEND(bugprone-macro-parentheses)

#ifdef HOOKS
/* The larger sizes are past the allocators' per-thread caches, so they take locks and map pages. */
static int allocate(void) {
    for (size_t size = 16; size <= 1 << 20; size *= 4) {
        volatile char *block = malloc(size);
        if (!block)
            return 1;
        block[0] = block[size - 1] = 1;
        free((void *)block);
    }
    return 0;
}

static int load(void) {
    int failed = allocate();
    counters.loads += !failed;
    return failed;
}

static void unload(void) {
    counters.unloads += !allocate();
}

HOTPATCH_ON_LOAD(load);
HOTPATCH_ON_UNLOAD(unload);
#endif
