/* Threads that each call one function ten million times. */
#include "harness.h"

#include <time.h>

enum {
    CALLS = 10000000,
    MAX_THREADS = 64
};

OPAQUE long step(long x) {
    return x + 1;
}

OPAQUE long other_step(long x) {
    __asm__ volatile("");
    return x + 1;
}

static void *run(void *nanoseconds) {
    struct timespec used;
    for (long i = 0; i < CALLS;)
        i = step(i);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    *(long *)nanoseconds = used.tv_sec * 1000000000 + used.tv_nsec;
    return NULL;
}

/* The processor time of the slowest of that many threads, in nanoseconds. */
PROBE(slowest) {
    pthread_t threads[MAX_THREADS];
    long times[MAX_THREADS];
    long slowest = 0;
    for (long i = 0; i < x; i++)
        pthread_create(&threads[i], NULL, run, &times[i]);
    for (long i = 0; i < x; i++) {
        pthread_join(threads[i], NULL);
        slowest = times[i] > slowest ? times[i] : slowest;
    }
    return slowest;
}
