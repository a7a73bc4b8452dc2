/* Gets into states that make a process hard to trace. Tests patch `f`. */
#include "harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#ifdef __aarch64__
ASSEMBLY(f, "nop; mov x0, #1; ret"); /* a no-op can be replaced while threads run */
#else
ASSEMBLY(f, "mov eax, 1; ret");
#endif

PROBE(f) {
    return f(0);
}

/* Each of the busy probes returns 0. */

static void *brief(void *unused) {
    return (void *)f(0);
}

PROBE(busy_with_threads) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        if (pthread_create(&threads[i], NULL, brief, NULL) != 0)
            abort();
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

PROBE(busy_with_malloc) {
    void *volatile block = malloc(300000);
    free(block);
    block = malloc(100);
    free(block);
    return f(0) > 2;
}

#ifndef STATIC
#include <dlfcn.h>

PROBE(busy_with_dlopen) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    return !library || dlclose(library);
}
#endif

PROBE(busy_with_fork) {
    int status = 0;
    pid_t child = fork();
    if (!child)
        _exit(f(0) > 2);
    return waitpid(child, &status, 0) != child || status;
}

PROBE(busy_with_spawn) {
    int status = 0;
    pid_t child = 0;
    char *arguments[] = {"true", NULL};
    return posix_spawn(&child, "/bin/true", NULL, NULL, arguments, arguments + 1) ||
           waitpid(child, &status, 0) != child || status;
}

static volatile long count;

PROBE(count) {
    return count++ < 0;
}

PROBE(vfork) {
    if (vfork() == 0) {
        harness_wait();
        _exit(0);
    }
    return 7;
}

/* Kills for the call x & 0xfff, if its third argument has all the bits of x >> 12. */
PROBE(forbid) {
    unsigned call = x & 0xfff;
    unsigned bits = (unsigned)(x >> 12);
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),   BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 32),  BPF_STMT(BPF_ALU | BPF_AND, bits),
        BPF_JUMP(BPF_JMP | BPF_JEQ, bits, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){7, code});
}

PROBE(sleep) {
    harness_arrive();
    return nanosleep(&(struct timespec){1000, 0}, NULL);
}

PROBE(mdwe) {
    return prctl(65 /* PR_SET_MDWE */, 1, 0, 0, 0);
}
