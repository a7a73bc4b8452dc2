/* Puts a thread where only one rule of the safe point can tell that it is still in a function.
 * Each probe waits there until `wake`, and then returns 1. */
#include "harness.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

/* The assembly below reads a byte from the pipe. */
int wake_pipe[2];
char wake_byte;
static volatile long waiter;

static void arrive(void) {
    if (pipe(wake_pipe) != 0)
        abort();
    waiter = syscall(SYS_gettid);
    harness_arrive();
}

#ifdef __aarch64__
#include "odd_stacks_aarch64.h"
#else
#include "odd_stacks_x86_64.h"
#endif

PROBE(waiter) {
    return waiter;
}

PROBE(wake) {
    return write(wake_pipe[1], "", 1);
}

OPAQUE long two(long x) {
    return 2;
}

static char *map(size_t size, int flags, int fd) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

static char *huge_mapping(void) {
    return map(300 << 20, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static long wait_elsewhere(const void *stack_pointer) {
    arrive();
    return outer((long)stack_pointer, wait_on);
}

PROBE(huge_stack) {
    return wait_elsewhere(huge_mapping());
}

PROBE(unmapped_stack) {
    return wait_elsewhere((void *)4096);
}

/* It is mapped, but lies beyond the end of its file. */
PROBE(unreadable_stack) {
    return wait_elsewhere(map(4096, MAP_SHARED, memfd_create("empty", 0)));
}

/* The stack that the thread waits on is small, but a signal frame on it leads to a huge one. */
PROBE(huge_stack_beneath_a_handler) {
    void *frame = map(4096, MAP_SHARED | MAP_ANONYMOUS, -1);
    forge_signal_frame(frame, huge_mapping());
    return wait_elsewhere(frame);
}

PROBE(null_return_address) {
    arrive();
    return outer(0, hide_caller);
}

PROBE(lost_frame_pointer) {
    arrive();
    return outer(0, lose_frame_pointer);
}

PROBE(no_table) {
    return wait_elsewhere(NULL);
}

PROBE(wrong_step) {
    arrive();
    return plant_decoy(0);
}

PROBE(restart_in_function) {
    arrive();
    return ends_in_syscall();
}

PROBE(restart_in_site) {
    arrive();
    return early_syscall(wake_pipe[0], &wake_byte, 1);
}

PROBE(return_past_the_end) {
    arrive();
    return ends_in_call();
}

static long (*wait_in_handler)(long);

static void mend_argument(int signal, siginfo_t *info, void *context) {
    static const long one = 1;
    wait_in_handler(0);
    set_first_argument(context, (intptr_t)&one - 1024);
}

static long fault(long (*wait)(long)) {
    wait_in_handler = wait;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = mend_argument, .sa_flags = SA_SIGINFO},
              NULL);
    arrive();
    return faults_at_once(0);
}

PROBE(signal_at_first_byte) {
    return fault(just_wait);
}

PROBE(signal_at_first_byte_unwalked) {
    return fault(wait_on);
}
