#include "trace/reaper.h"

#include "base/clock.h"
#include "trace/thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

#define INTERVAL (10 * HP_MS)

typedef struct {
    const hp_process *process;
    pthread_t thread;
    sem_t is_dismissed;
} reaper;

static void collect_dead_threads(const hp_process *process) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    hp_ignore(hp_list_threads(process, &scratch, &ids));
    HP_EACH (id, &ids) {
        siginfo_t info = {0};
        hp_thread_peek(process, *id, &info);
    }
}

static void *keep_watch(void *context) {
    reaper *self = context;
    for (uint64_t earlier = 0;;) {
        struct timespec until = hp_timespec(hp_now() + INTERVAL);
        if (sem_clockwait(&self->is_dismissed, CLOCK_MONOTONIC, &until) == 0)
            return NULL;
        uint64_t steps = self->process->wait_steps;
        if (steps % 2 == 1 && steps == earlier)
            collect_dead_threads(self->process);
        earlier = steps;
    }
}

static void dismiss(void *context) {
    reaper *self = context;
    sem_post(&self->is_dismissed);
    pthread_join(self->thread, NULL);
    sem_destroy(&self->is_dismissed);
}

hp_error *hp_reaper_start(hp_arena *arena, const hp_process *process) {
    reaper *self = NULL;
    HP_NEW(arena, self, 1);
    self->process = process;
    sem_init(&self->is_dismissed, 0, 0);
    /* Signals are for the host program's threads, and SIGCHLD for the one that traces. */
    sigset_t all;
    sigset_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    int failure = pthread_create(&self->thread, NULL, keep_watch, self);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    errno = failure;
    return failure ? hp_fail_errno("cannot start a thread") : hp_defer(arena, dismiss, self);
}
