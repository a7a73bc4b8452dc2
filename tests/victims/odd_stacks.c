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

#define READ_ARGUMENTS "mov edi, [rip + wake_pipe]; lea rsi, [rip + wake_byte]; mov edx, 1;"
#define WAIT READ_ARGUMENTS "xor eax, eax; syscall;"
#define ADJACENT(code) __asm__(".text; .p2align 4; .intel_syntax noprefix\n" code ".att_syntax")

static void arrive(void) {
    if (pipe(wake_pipe) != 0)
        abort();
    waiter = syscall(SYS_gettid);
    harness_arrive();
}

PROBE(waiter) {
    return waiter;
}

PROBE(wake) {
    return write(wake_pipe[1], "", 1);
}

OPAQUE long two(long x) {
    return 2;
}

/* The function that most probes keep on the stack. Its callee returns into its first five bytes. */
ADJACENT(FUNCTION(outer, "push rbx; .cfi_def_cfa_offset 16; call rsi; pop rbx;"
                         ".cfi_def_cfa_offset 8; mov eax, 1; ret"));
long outer(long argument, long (*callee)(long));

/* It has no unwind table, and waits with its argument as the stack pointer, unless that is 0. */
ADJACENT(".globl wait_on; wait_on: mov r8, rsp; test rdi, rdi; cmovnz rsp, rdi;" WAIT
         "mov rsp, r8; ret\n");
long wait_on(long stack_pointer);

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
    ucontext_t *frame = (ucontext_t *)map(4096, MAP_SHARED | MAP_ANONYMOUS, -1);
    frame->uc_mcontext.gregs[REG_CSGSFS] = 0x33;
    frame->uc_mcontext.gregs[REG_RSP] = (greg_t)huge_mapping();
    return wait_elsewhere(frame);
}

/* Its table does not mention the push, so its return address seems to be null. */
ASSEMBLY(hide_caller, "push 0;" WAIT "pop rax; ret");

PROBE(null_return_address) {
    arrive();
    return outer(0, hide_caller);
}

/* Its table says that the caller's frame pointer is lost, which libunwind takes for the end. */
ASSEMBLY(lose_frame_pointer, ".cfi_undefined rbp;" WAIT "ret");

PROBE(lost_frame_pointer) {
    arrive();
    return outer(0, lose_frame_pointer);
}

PROBE(no_table) {
    return wait_elsewhere(NULL);
}

/* Its table leads past outer's frame to a decoy, whose own return address is null. */
ASSEMBLY(skip_caller, ".cfi_def_cfa_offset 32;" WAIT "ret");
ASSEMBLY(decoy, "nop; ret");
ASSEMBLY(plant_decoy, "push 0; lea rax, [rip + decoy + 1]; push rax; lea rsi, [rip + skip_caller];"
                      "call outer; add rsp, 16; ret");

PROBE(wrong_step) {
    arrive();
    return plant_decoy(0);
}

/* The thread's pc is in the second function, but its call will be restarted in the first. */
ADJACENT(FUNCTION(ends_in_syscall, WAIT) FUNCTION(after_syscall, "mov eax, 1; ret"));
long ends_in_syscall(void);

PROBE(restart_in_function) {
    arrive();
    return ends_in_syscall();
}

/* The same for the bytes that a jump overwrites: the pc is just past them. */
ADJACENT(FUNCTION(early_syscall, "xor eax, eax; nop; syscall; mov eax, 1; ret"));
long early_syscall(int fd, void *bytes, size_t size);

PROBE(restart_in_site) {
    arrive();
    return early_syscall(wake_pipe[0], &wake_byte, 1);
}

/* The return address is the first byte of the second function. */
ASSEMBLY(just_wait, WAIT "ret");
ADJACENT(FUNCTION(ends_in_call, "mov eax, 0; call just_wait")
             FUNCTION(after_call, "mov eax, 1; ret"));
long ends_in_call(void);

PROBE(return_past_the_end) {
    arrive();
    return ends_in_call();
}

/* A signal frame holds the address of this function's first byte, which is no return address. */
ASSEMBLY(faults_at_once, "mov rax, [rdi + 1024]; ret");
static long (*wait_in_handler)(long);

static void mend_argument(int signal, siginfo_t *info, void *context) {
    static const long one = 1;
    wait_in_handler(0);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RDI] = (greg_t)&one - 1024;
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
