/* Calls exec, or exits if EXIT is set, as soon as it sees that a thread of its own is traced. */
#include "harness.h"

#include <fcntl.h>

static volatile pid_t first_sleeper;

static void *doze(void *is_first) {
    if (is_first)
        first_sleeper = gettid();
    for (;;)
        pause();
}

PROBE(crowd) {
    pthread_t thread;
    for (long i = 0; i < x; i++)
        pthread_create(&thread, NULL, doze, (void *)(long)(i == 0));
    while (!first_sleeper)
        usleep(100);
    return 0;
}

OPAQUE long f(long watches_itself) {
    char text[2048];
    sprintf(text, "/proc/self/task/%d/status", watches_itself ? gettid() : first_sleeper);
    int status = open(text, O_RDONLY);
    if (gettid() != getpid())
        harness_arrive();
    else
        write(STDOUT_FILENO, "\n", 1);
    do
        text[pread(status, text, sizeof text - 1, 0)] = 0;
    while (strstr(text, "TracerPid:\t0\n"));
    if (getenv("EXIT"))
        _exit(7);
    return execl("/bin/cat", "cat", (char *)NULL);
}

OPAQUE long g(long x) {
    return 2;
}

PROBE(f) {
    return f(x);
}

PROBE(pid) {
    return getpid();
}
