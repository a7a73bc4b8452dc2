/* A program for a patch to kill. `f` answers 1, and ignores its argument. */
#include "harness.h"

#include <sys/resource.h>
#include <sys/wait.h>

OPAQUE long f(long x) {
    return 1;
}

__attribute__((constructor)) static void dump_no_core(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

PROBE(f) {
    return f(x);
}

/* Forks a worker that calls f(x), and returns the signal that ended it, or 0. */
PROBE(work) {
    int status = 0;
    pid_t worker = fork();
    if (worker == 0) {
        usleep(1000);
        _exit(f(x) < 0);
    }
    waitpid(worker, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

/* Forks a worker that creates the file "reverted" once `f` answers 1. */
PROBE(bear) {
    pid_t born = fork();
    while (born == 0 && f(0) != 1)
        usleep(1000);
    if (born == 0 && fopen("reverted", "w"))
        pause();
    return born;
}

/* Becomes a program that crashes at once. */
PROBE(become) {
    return execl("./crasher", "crasher", (char *)NULL);
}

static void shrug(int signal) {}

/* Takes a SIGSEGV and lives on, as a JVM does. */
PROBE(catch) {
    signal(SIGSEGV, shrug);
    return raise(SIGSEGV);
}
