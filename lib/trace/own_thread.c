#include "trace/own_thread.h"

#include <errno.h>
#include <signal.h>

hp_error *hp_start_own_thread(void *(*run)(void *), void *context, pthread_t *thread) {
    sigset_t all;
    sigset_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    errno = failure;
    return failure ? hp_fail_errno("cannot start a thread") : NULL;
}
