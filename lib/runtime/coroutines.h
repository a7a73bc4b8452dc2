/* Whether a process switches between stacks of its own. A suspended coroutine's stack belongs to no
 * thread, so no safe point sees what is on it.
 *
 * This goes by the names of well-known functions, and misses a hand-written switch. So a "no" may
 * spare the user a note, but never proves that a change is safe. */
#pragma once

#include "program/program.h"

typedef struct {
    const hp_module *module; /* that uses them; NULL if there is no sign of coroutines */
    const char *function;    /* such as "makecontext" */
} hp_coroutine_sign;

/* Looks at every module's imports, and at the symbols of the executable and of `also`, which may be
 * NULL. Goroutines do not count. */
hp_coroutine_sign hp_find_coroutines(hp_program *program, hp_module *also);
bool hp_uses_coroutines(hp_program *program);
/* False for the C library's functions, apart from those that switch stacks or run the
 * program's code. */
bool hp_call_may_suspend(hp_program *program, uint64_t callee);
