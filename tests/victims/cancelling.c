/* A thread with a cancellation pending. */
#include "harness.h"

#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>

static pthread_t worker;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static volatile long steps;
volatile long hook_thread;

OPAQUE long f(long x) {
    return 1;
}

/* To wait for a mutex is no cancellation point, so both steps must be taken. */
static void *work(void *unused) {
    steps++;
    pthread_mutex_lock(&gate);
    steps++;
    poll(NULL, 0, -1);
    return NULL;
}

PROBE(cancel) {
    pthread_mutex_lock(&gate);
    pthread_create(&worker, NULL, work, NULL);
    while (steps == 0)
        sched_yield();
    return pthread_cancel(worker);
}

PROBE(join) {
    void *result = NULL;
    pthread_mutex_unlock(&gate);
    pthread_join(worker, &result);
    return result == PTHREAD_CANCELED ? steps : -1;
}

PROBE(hook_thread) {
    return hook_thread;
}

static int wait_inside(struct dl_phdr_info *library, size_t size, void *context) {
    close(creat("inside", 0600));
    while (access("inside", F_OK) == 0)
        usleep(1000);
    return 1;
}

/* Holds the dynamic linker's lock for as long as the file "inside" exists. */
PROBE(in_library) {
    return dl_iterate_phdr(wait_inside, NULL);
}
