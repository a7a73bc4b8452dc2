/* Threads with a seccomp filter of their own, which kills the process for one system call. The main
 * thread has none. */
#include "harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static atomic_long filtered;

long nap(long x);
OPAQUE long nap(long x) {
    return usleep((useconds_t)x) + 1;
}

long two(long x);
OPAQUE long two(long x) {
    return usleep((useconds_t)x) + 2;
}

static void forbid(unsigned call) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){sizeof code / sizeof *code, code}) != 0)
        abort();
    filtered++;
}

static void *nap_without_futex(void *unused) {
    forbid(SYS_futex);
    while (nap(500) > 0) {
    }
    return unused;
}

static void *sleep_without_mmap(void *unused) {
    forbid(SYS_mmap);
    while (sleep(3600) == 0) {
    }
    return unused;
}

static long start_threads(void *(*run)(void *), long count) {
    pthread_t thread;
    for (long i = 0; i < count; i++)
        pthread_create(&thread, NULL, run, NULL);
    while (filtered < count)
        usleep(100);
    return count;
}

PROBE(nap_without_futex) {
    return start_threads(nap_without_futex, x);
}

PROBE(sleep_without_mmap) {
    return start_threads(sleep_without_mmap, x);
}

PROBE(nap) {
    return nap(0);
}
