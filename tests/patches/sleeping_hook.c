/* A load hook that sleeps in every way that could erase the restart block of its thread. It fails
 * if a sleep was shorter than it asked for. */
#include <hotpatch/patch.h>

#include <poll.h>
#include <time.h>
#include <unistd.h>

enum {
    NAP_MS = 3
};

static long fixed(long x) {
    return 2;
}
HOTPATCH_REPLACE("f", fixed);

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int load(void) {
    const long nap = NAP_MS * 1000000L;
    long start = now();
    if (usleep(NAP_MS * 1000) != 0 || poll(NULL, 0, NAP_MS) != 0)
        return 1;
    long end = now() + nap;
    struct timespec until = {end / 1000000000, end % 1000000000};
    if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) != 0)
        return 2;
#ifdef ON_PROCESSOR_CLOCK
    /* The tracer cannot serve this one. It is over at once, since that time has passed. */
    if (clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, TIMER_ABSTIME, &(struct timespec){0, 1}, NULL))
        return 3;
#endif
    return now() - start >= 3 * nap ? 0 : 4;
}
HOTPATCH_ON_LOAD(load);
