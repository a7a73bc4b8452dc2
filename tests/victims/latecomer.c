/* Starts a thread after the tracer has listed the threads, and before it has stopped them all. */
#include "harness.h"

#include <fcntl.h>
#include <sys/syscall.h>

static volatile long first_sleeper;
static volatile long outcome;

/* The outcome is 1 once a thread has entered this, and 2 if it got the replacement. */
OPAQUE long stay(long x) {
    for (outcome = 1;;)
        pause();
}

OPAQUE long two(long x) {
    return 2;
}

static void *enter(void *unused) {
    outcome = stay(0);
    return NULL;
}

static void *doze(void *is_first) {
    if (is_first)
        first_sleeper = syscall(SYS_gettid);
    for (;;)
        pause();
}

/* Idle threads are stopped first, in the order of their IDs. This thread runs meanwhile. */
PROBE(watch) {
    pthread_t thread;
    char text[2048];
    for (long i = 0; i < 300; i++)
        pthread_create(&thread, NULL, doze, (void *)(long)(i == 0));
    while (!first_sleeper)
        usleep(100);
    sprintf(text, "/proc/self/task/%ld/status", first_sleeper);
    int status = open(text, O_RDONLY);
    harness_arrive();
    do
        text[pread(status, text, sizeof text - 1, 0)] = 0;
    while (strstr(text, "TracerPid:\t0\n"));
    pthread_create(&thread, NULL, enter, NULL);
    return pause();
}

PROBE(outcome) {
    return outcome;
}
