/* One busy thread that notes the longest gap on its own clock, while the others sleep deep in their
 * stacks. Arguments: threads in all, their depth, and further mappings to make. */
#include "stall.h"
#include "harness.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

static sem_t asleep, never;
static long depth;

long work(long x);
OPAQUE long work(long x) {
    return x * 3 + 1;
}

ASSEMBLY(limit, "mov eax, 1000; ret");

long descend(long levels);
// NOLINTNEXTLINE(misc-no-recursion): to have a deep stack
OPAQUE long descend(long levels) {
    volatile long locals[4] = {levels};
    if (levels > 1)
        return descend(levels - 1) + locals[0];
    sem_post(&asleep);
    while (sem_wait(&never) != 0) {
    }
    return 0;
}

static void *sleep_deep(void *unused) {
    descend(depth);
    return unused;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

int main(int count, char **arguments) {
    pthread_attr_t small;
    pthread_t thread;
    volatile stall_board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, open("board", O_RDWR), 0);
    if (count != 4 || board == MAP_FAILED)
        return 1;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    depth = strtol(arguments[2], NULL, 10);
    sem_init(&asleep, 0, 0);
    sem_init(&never, 0, 0);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)(65536 + 64 * depth));
    for (long i = strtol(arguments[1], NULL, 10); i > 1; i--)
        if (pthread_create(&thread, &small, sleep_deep, NULL) != 0 || sem_wait(&asleep) != 0)
            return 1;
    for (long i = strtol(arguments[3], NULL, 10); i > 0; i--)
        if (mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            return 1;
    puts("");
    fflush(stdout);
    for (uint64_t last = now(), longest = 0;;) {
        uint64_t asked = board->asked;
        long result = work(0) + limit(0);
        uint64_t time = now();
        longest = time - last > longest ? time - last : longest;
        last = time;
        if (asked != board->answered) {
            board->longest_gap = longest;
            board->result = result;
            board->answered = asked;
            longest = 0;
        }
    }
}
