/* Calls exec over and over, and never on its main thread. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline, weak)) long f(long x) {
    return x + 1000;
}

__attribute__((noinline, weak)) long g(long x) {
    return x + 2000;
}

static void *replace_program(void *unused) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    usleep((useconds_t)(now.tv_nsec % 4000));
    execl("./victim", "victim", "again", (char *)NULL);
    _exit(1);
}

int main(int count, char **arguments) {
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (count == 1 && write(STDOUT_FILENO, "\n", 1) != 1)
        return 1;
    pthread_create(&thread, NULL, replace_program, NULL);
    for (;;)
        pause();
}
