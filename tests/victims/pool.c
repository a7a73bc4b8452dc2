/* A pool of sleeping threads, of which a random one gets a request at fixed intervals. It notes the
 * slowest request, timed from when it was due. Arguments: threads, and the interval in us. */
#include "harness.h"
#include "stall.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

typedef struct {
    sem_t bell;
    _Atomic uint64_t due; /* of its oldest open request, or 0 */
} worker;

static worker *workers;
static _Atomic uint64_t slowest;
static _Atomic long latest_result;

long work(long x);
OPAQUE long work(long x) {
    return x * 3 + 1;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void serve(worker *self) {
    for (;;) {
        uint64_t due = sem_wait(&self->bell) == 0 ? atomic_exchange(&self->due, 0) : 0;
        if (!due)
            continue;
        latest_result = 1000 + work(0);
        uint64_t taken = now() - due;
        for (uint64_t old = slowest; taken > old;)
            atomic_compare_exchange_weak(&slowest, &old, taken);
    }
}

long descend(worker *self, long levels);
// NOLINTNEXTLINE(misc-no-recursion): to have a deep stack
OPAQUE long descend(worker *self, long levels) {
    volatile long locals[4] = {levels};
    if (levels > 1)
        return descend(self, levels - 1) + locals[0];
    if (self)
        serve(self);
    return 0;
}

static void *run(void *self) {
    descend(self, 20);
    return NULL;
}

int main(int count, char **arguments) {
    pthread_attr_t small;
    pthread_t thread;
    unsigned seed = 1;
    volatile stall_board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, open("board", O_RDWR), 0);
    if (count != 3 || board == MAP_FAILED)
        return 1;
    long size = strtol(arguments[1], NULL, 10) - 1;
    uint64_t interval = 1000 * strtoull(arguments[2], NULL, 10);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_TIMERSLACK, 1);
    workers = calloc((size_t)size, sizeof *workers);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    for (long i = 0; i < size; i++)
        if (sem_init(&workers[i].bell, 0, 0) != 0 ||
            pthread_create(&thread, &small, run, &workers[i]) != 0)
            return 1;
    puts("");
    fflush(stdout);
    for (uint64_t due = now();; due += interval) {
        struct timespec until = {(time_t)(due / 1000000000), (long)(due % 1000000000)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        worker *chosen = &workers[rand_r(&seed) % size];
        if (atomic_compare_exchange_strong(&chosen->due, &(uint64_t){0}, due))
            sem_post(&chosen->bell);
        uint64_t asked = board->asked;
        if (asked != board->answered) {
            board->longest_gap = atomic_exchange(&slowest, 0);
            board->result = latest_result;
            board->answered = asked;
        }
    }
}
