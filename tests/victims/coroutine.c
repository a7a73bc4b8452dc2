/* Each `resume` runs a coroutine up to its next yield, inside `session`, and gives the number of
 * rounds so far. The test adds `session`, which calls its argument over and over. */
#include "harness.h"

#include <ucontext.h>

static ucontext_t resumer, coroutine;
static long rounds;

void session(long (*step)(void));

long yield(void) {
    rounds++;
    swapcontext(&coroutine, &resumer);
    return 1;
}

OPAQUE void other_session(long (*step)(void)) {
    rounds += 100;
    step();
}

static void run(void) {
    for (;;)
        session(yield);
}

PROBE(resume) {
    static char stack[65536];
    if (!rounds) {
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&coroutine, run, 0);
    }
    swapcontext(&resumer, &coroutine);
    return rounds;
}
