/* For victims/hooked.c. Each hook appends a digit to the log: 1 for the load, 3 for the unload. */
extern long log_of_hooks, verdict;
long f(long x);

static long *volatile state;

static int load(void) {
    log_of_hooks = log_of_hooks * 10 + f(0);
    state = malloc(5000);
    *state = 2;
    errno = 77;
    return (int)verdict;
}

static void unload(void) {
    log_of_hooks = log_of_hooks * 10 + 2 + f(0);
    free(state);
    state = NULL;
}

static long fixed(long x) {
    if (x)
        harness_wait();
    return *state;
}

HOTPATCH_REPLACE("f", fixed);
HOTPATCH_ON_LOAD(load);
HOTPATCH_ON_UNLOAD(unload);
