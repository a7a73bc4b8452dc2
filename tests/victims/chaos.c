/* Checks its own registers, vector state, flags, red zone, signal mask and signals, and aborts when
 * any is wrong. Its functions return 1 until they are patched. */
#include "harness.h"

#include <sys/syscall.h>

OPAQUE long callee(long x) {
    return x * 0 + 1;
}

OPAQUE long other_callee(long x) {
    return x * 0 + 2;
}

#ifdef __aarch64__
/* The entries of `first` and `second`, the call and the branch can be written while threads run.
 * `split` needs a stop, and so does the constant of two instructions. */
#define ENTRY(name, body)                                                                          \
    __asm__(".text; .p2align 4; .globl " #name "; .type " #name ", %function\n" #name              \
            ": .cfi_startproc; hint #34;" body "\n.cfi_endproc; .size " #name ", . - " #name);     \
    long name(long)
#define PUSH                                                                                       \
    "stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8;"
#define POP "ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30;"
ENTRY(first, "b 1f; 1: mov x0, #1; ret");
ENTRY(second, "nop; mov x0, #1; ret");
ENTRY(split, PUSH "mov x0, #1;" POP "ret");
ENTRY(calls, PUSH "bl callee;" POP "ret");
ENTRY(constant, "b 1f; mov x0, #2; ret; 1: mov x0, #1; movk x0, #0, lsl #16; ret");

/* Fills everything with patterns, then sleeps 200 us if x is set or else spins, and compares.
 * Returns 0, or the number of the first check that fails. Only x9 is ever dead. */
#define HELD "2,3,4,5,6,7,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"
#define KEPT "19,20,21,22,23,24,25,26,27,28,29,30"
ENTRY(
    hold_state,
    "sub sp, sp, #272; .cfi_def_cfa_offset 272; str d8, [sp, #16]; mov x9, #0; str x9, [sp];"
    "ldr x9, =200000; str x9, [sp, #8];"
    ".irp r," KEPT "; str x\\r, [sp, #8 * \\r]; .cfi_offset \\r, 8 * \\r - 272; .endr;"
    ".irp r," HELD "; mov x\\r, #100 + \\r; .endr;"
    ".irp v, 0, 7, 8, 31; dup v\\v\\().2d, x12; .endr;"
    "mov x1, #0; mov x9, #0xa0000000; msr nzcv, x9; cbz x0, 1f;"
    "3: mov x0, sp; mov x8, #101; svc #0; add x9, x0, #4; cbz x9, 3b; cbz x0, 2f; mov x0, #1; b 9f;"
    "1: mov x0, #5000; mov x8, #55; 4: sub x0, x0, #1; cbnz x0, 4b; sub x8, x8, #55; cbz x8, 2f;"
    "mov x0, #2; b 9f;"
    "2: mov x0, #3; mrs x9, nzcv; lsr x9, x9, #28; cmp x9, #10; b.ne 9f; mov x0, #4; cbnz x1, 9f;"
    ".irp r," HELD "; add x0, x0, #1; cmp x\\r, #100 + \\r; b.ne 9f; .endr;"
    ".irp v, 0, 7, 8, 31; add x0, x0, #1; mov x9, v\\v\\().d[1]; cmp x9, x12; b.ne 9f; .endr;"
    "mov x0, #0;"
    "9: .irp r," KEPT "; ldr x\\r, [sp, #8 * \\r]; .cfi_restore \\r; .endr;"
    "ldr d8, [sp, #16]; add sp, sp, #272; .cfi_def_cfa_offset 0; ret; .ltorg");
#else
/* A jump over `first` or `second` covers one instruction, and can be written while threads run.
 * `second` begins 6 bytes into a word, which takes a spinlock jump. `split` needs a stop. */
ASSEMBLY(first, "mov eax, 1; ret");
__asm__(".text; .p2align 4; .skip 6, 0xcc; .intel_syntax noprefix\n" FUNCTION(
    second, "mov eax, 1; ret") ".att_syntax");
long second(long);
ASSEMBLY(
    split,
    "push rbx; .cfi_def_cfa_offset 16; xor eax, eax; inc eax; pop rbx; .cfi_def_cfa_offset 8; ret");
ASSEMBLY(calls, "push rbx; .cfi_def_cfa_offset 16; mov ebx, 0; call callee; pop rbx; "
                ".cfi_def_cfa_offset 8; ret");
ASSEMBLY(constant, "mov eax, 1; ret");

/* Fills everything with patterns, then sleeps 200 us if x is set or else spins, and compares.
 * Returns 0, or the number of the first check that fails. */
ASSEMBLY(hold_state,
         ".irp r, rbx, rbp, r12, r13, r14, r15; push \\r; .cfi_adjust_cfa_offset 8; .endr;"
         ".cfi_offset 3, -16; .cfi_offset 6, -24;"
         "mov rcx, rdi; .set n, 1;"
         ".irp r, rbx, rbp, r12, r13, r14, r15, rdx, r8, r9, r10; mov \\r, 0x1111111 * n;"
         "mov [rsp - 128 + 8 * n], \\r; .set n, n + 1; .endr;"
         ".irp v, 0, 1, 7, 8, 15; movq xmm\\v, r12; punpcklqdq xmm\\v, xmm\\v; .endr;"
         "mov qword ptr [rsp - 16], 0; mov qword ptr [rsp - 8], 200000; lea rdi, [rsp - 16];"
         "mov esi, 0; mov r11, 77; stc; jrcxz 1f;"
         "3: mov eax, 35; syscall; lea rcx, [rax + 4]; jrcxz 3b; mov rcx, rax; jrcxz 2f; mov eax, "
         "1; jmp 9f;"
         "1: mov ecx, 20000; mov eax, 55; 4: loop 4b; lea rcx, [rax + r11 - 132]; jrcxz 2f; mov "
         "eax, 2; jmp 9f;"
         "2: mov eax, 3; jnc 9f; lea rcx, [rsp - 16]; inc eax; cmp rdi, rcx; jne 9f; inc eax; test "
         "rsi, rsi; jne 9f;"
         ".set n, 1; .irp r, rbx, rbp, r12, r13, r14, r15, rdx, r8, r9, r10; inc eax; cmp \\r, "
         "0x1111111 * n;"
         "jne 9f; cmp [rsp - 128 + 8 * n], \\r; jne 9f; .set n, n + 1; .endr;"
         ".irp v, 0, 1, 7, 8, 15; inc eax; psrldq xmm\\v, 8; movq rcx, xmm\\v; cmp rcx, r12; jne "
         "9f; .endr;"
         "xor eax, eax;"
         "9: .irp r, r15, r14, r13, r12, rbp, rbx; pop \\r; .cfi_adjust_cfa_offset -8; .endr; ret");
#endif

static long signals_received;

static void count_signal(int signal) {
    (void)signal;
    __atomic_add_fetch(&signals_received, 1, __ATOMIC_RELAXED);
}

__attribute__((constructor)) static void catch_signals(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
}

static void require(int holds, const char *what, long detail) {
    if (holds)
        return;
    fprintf(stderr, "victim: wrong %s (%ld)\n", what, detail);
    abort();
}

/* The test writes this from outside. While it is 0, threads nap between their calls. */
static volatile char must_hurry;

PROBE(hurry_flag) {
    return (long)&must_hurry;
}

PROBE(check) {
    if (!must_hurry)
        usleep(300);
    long failed = hold_state(x);
    require(failed == 0, "state", failed);
    uint64_t mask = 1;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    require(mask == 0, "signal mask", (long)mask);
    return 0;
}

/* One digit for each site. */
PROBE(state) {
    long (*const sites[])(long) = {first, second, split, calls, constant};
    long digits = 0;
    for (size_t i = 0; i < sizeof sites / sizeof *sites; i++) {
        long result = sites[i](0);
        require(result >= 1 && result <= 3, "result", result);
        digits = digits * 10 + result;
    }
    return digits;
}

PROBE(work) {
    for (int i = 0; i < 200; i++)
        probe_state(0);
    return probe_check(0);
}

PROBE(signals) {
    return __atomic_load_n(&signals_received, __ATOMIC_RELAXED);
}

/* Stays in a function that is to be replaced, so that threads have to be parked. */
OPAQUE long slow(long x) {
    usleep(200);
    return x * 0 + 1;
}

PROBE(slow) {
    return slow(0) * 0;
}
