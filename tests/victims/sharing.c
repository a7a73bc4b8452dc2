/* Starts a child that shares its memory, and so keeps that alive after an exec. Any reader of
 * /proc/PID/maps does the same for a moment. */
#include "harness.h"

#include <sched.h>
#include <sys/prctl.h>

static int linger(void *unused) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (;;)
        pause();
}

PROBE(share) {
    static char stack[65536];
    return clone(linger, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
}

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

PROBE(idlers) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    for (long i = 0; i < x; i++)
        if (pthread_create(&thread, &small, idle, NULL) != 0)
            abort();
    return 0;
}

PROBE(exec) {
    return execl("./victim", "victim", (char *)NULL);
}

OPAQUE long f(long x) {
    return 1;
}

OPAQUE long g(long x) {
    return 2;
}

PROBE(f) {
    return f(x);
}
