/* Threads that are nearly always in `work`, and note their slowest call. Arguments: threads, and
 * for how many us a call sleeps. */
#include "harness.h"
#include "stall.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

static _Atomic uint64_t slowest;
static _Atomic long latest_result;

long work(long microseconds);
OPAQUE long work(long microseconds) {
    return usleep((useconds_t)microseconds) + 1;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void *call_for_ever(void *microseconds) {
    for (uint64_t last = now();;) {
        latest_result = 1000 + work(*(const long *)microseconds);
        uint64_t time = now();
        for (uint64_t old = slowest; time - last > old;)
            atomic_compare_exchange_weak(&slowest, &old, time - last);
        last = time;
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t thread;
    volatile stall_board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, open("board", O_RDWR), 0);
    if (count != 3 || board == MAP_FAILED)
        return 1;
    long microseconds = strtol(arguments[2], NULL, 10);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long i = strtol(arguments[1], NULL, 10); i > 0; i--)
        if (pthread_create(&thread, NULL, call_for_ever, &microseconds) != 0)
            return 1;
    puts("");
    fflush(stdout);
    for (;; usleep(2000)) {
        uint64_t asked = board->asked;
        if (asked != board->answered) {
            board->longest_gap = atomic_exchange(&slowest, 0);
            board->result = latest_result;
            board->answered = asked;
        }
    }
}
