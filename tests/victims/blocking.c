/* Keeps threads inside functions, in ordinary ways. */
#include "harness.h"

#include <sys/mman.h>

OPAQUE long load_rates(long x) {
    harness_wait();
    return x;
}

OPAQUE long price(long x) {
    return x ? load_rates(x) + 1 : 1;
}

OPAQUE long other(long x) {
    return 10 * x + 1;
}

OPAQUE long for_ever(long x) {
    harness_arrive();
    for (;;)
        __asm__ volatile("");
}

OPAQUE long two(long x) {
    return 2;
}

PROBE(price) {
    return price(x);
}

PROBE(other) {
    return other(x);
}

PROBE(for_ever) {
    return for_ever(x);
}

static void *idle(void *unused) {
    pause();
    return NULL;
}

PROBE(idle) {
    pthread_t thread;
    while (x--)
        if (pthread_create(&thread, NULL, idle, NULL) != 0)
            return -1;
    return 0;
}

/* Two functions that only work together. */

OPAQUE long inner(long x) {
    return x + 1;
}

OPAQUE long outer(long x) {
    return inner(10) + inner(100);
}

PROBE(outer) {
    return outer(0);
}

/* An address within `finished` stays on the stack after that has returned. */

OPAQUE long return_address(long x) {
    return (long)__builtin_return_address(0);
}

OPAQUE long finished(long x) {
    return return_address(x) + x;
}

PROBE(finished) {
    return finished(0);
}

PROBE(stale) {
    volatile long kept = finished(0);
    harness_wait();
    return kept != 0;
}

/* A signal handler waits while `interrupted` lies beneath it. */

static void handle(int signal) {
    harness_wait();
    __asm__ volatile("");
}

OPAQUE long interrupted(long x) {
    if (x)
        raise(SIGUSR1);
    return 1;
}

/* With 1 the handler runs on the thread's stack, and with 2 on an alternate one. */
PROBE(interrupted) {
    char *memory = mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t stack = {.ss_sp = memory, .ss_size = 61440};
    mprotect(memory + stack.ss_size, 4096, PROT_NONE); /* parts it from the mapping above */
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = handle, .sa_flags = x == 2 ? SA_ONSTACK : 0}, NULL);
    return interrupted(x);
}

OPAQUE long calls_generated_code(long x) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* A call, with a null frame pointer. */
#ifdef __aarch64__
    memcpy(code, (uint32_t[]){0xa9bf7bfd, 0xd280001d, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0}, 20);
    __builtin___clear_cache(code, code + 20);
#else
    memcpy(code, "\x55\x31\xed\xff\xd7\x5d\xc3", 8);
#endif
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))code)(harness_wait);
    return 1;
}

PROBE(generated) {
    return calls_generated_code(x);
}

#ifdef __aarch64__
/* Its callee returns to just behind the instruction that a jump overwrites. */
ASSEMBLY(calls_early,
         "str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset 30, -16; blr x0;"
         "ldr x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore 30; mov x0, #1; ret");
#else
/* Its callee returns into the bytes that a jump overwrites. */
ASSEMBLY(calls_early, "push rbx; .cfi_def_cfa_offset 16; call rdi; pop rbx; .cfi_def_cfa_offset 8;"
                      "mov eax, 1; ret");
#endif

PROBE(calls_early) {
    return calls_early((long)harness_wait);
}

static int is_traced(void) {
    char status[4096] = "";
    FILE *file = fopen("/proc/thread-self/status", "r");
    size_t size = fread(status, 1, sizeof status - 1, file);
    fclose(file);
    return size && !strstr(status, "TracerPid:\t0");
}

/* With x, it returns as soon as the second attempt, which puts in a gate, has released it. */
OPAQUE long leaves_late(long x) {
    if (x) {
        uint64_t entry = *(volatile uint64_t *)leaves_late;
        harness_arrive();
        while (*(volatile uint64_t *)leaves_late == entry) {
        }
        while (is_traced()) {
        }
    }
    return 1;
}

PROBE(leaves_late) {
    return leaves_late(x);
}

PROBE(leave_then_sleep) {
    return leaves_late(1) + pause();
}
