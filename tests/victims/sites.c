/* One function for each kind of site, in assembly so that the compiler has no say. */
#include "harness.h"

typedef long (*method)(long);

OPAQUE long one(long x) {
    return x * 0 + 1;
}

OPAQUE long two(long x) {
    return x * 0 + 2;
}

long fields[64] = {1, 2, [40] = 3, [41] = 4};
long other_field = 2;
long barrier_hits;

OPAQUE void count_barrier(long x) {
    barrier_hits = snprintf(NULL, 0, "%f", (double)x) > 0;
}

ASSEMBLY(calls, "push rbx; .cfi_def_cfa_offset 16; mov eax, 3; call one; pop rbx;"
                ".cfi_def_cfa_offset 8; ret");
ASSEMBLY(calls_import, "push rbx; .cfi_def_cfa_offset 16; mov rdi, -1; call labs@PLT; pop rbx;"
                       ".cfi_def_cfa_offset 8; ret");
/* Each gives 1 as it is, 2 if its jump is not taken, and 3 at NAME_third. */
#define JUMPS(name, jump)                                                                          \
    ASSEMBLY(name, "xor eax, eax; " jump " 1f; mov eax, 2; ret; 1: mov eax, 1; ret; .globl " #name \
                   "_third; " #name "_third: mov eax, 3; ret")
JUMPS(short_jump, "jmp");
JUMPS(long_jump, "{disp32} jmp");
JUMPS(short_branch, "jz");
JUMPS(long_branch, "{disp32} jz");
JUMPS(short_untaken, "jnz");
JUMPS(long_untaken, "{disp32} jnz");
ASSEMBLY(far_call, "push rbx; .cfi_def_cfa_offset 16; movabs rax, offset one; call rax; pop rbx;"
                   ".cfi_def_cfa_offset 8; ret");
ASSEMBLY(far_jump, "movabs r11, offset one; jmp r11");
ASSEMBLY(immediate8, "xor eax, eax; add eax, 1; cdqe; ret");
ASSEMBLY(immediate32, "mov eax, 1; ret");
ASSEMBLY(immediate64, "movabs rax, 1; ret");
ASSEMBLY(limit, "xor eax, eax; cmp rdi, 1000; setl al; ret");
ASSEMBLY(store, "mov qword ptr [rsp - 16], 7; mov qword ptr [rsp - 8], 1; mov rax, [rsp - 8]; ret");
#define LOADS(name, body) ASSEMBLY(name, "lea r9, [rip + fields + 8]; xor ecx, ecx; " body "; ret")
LOADS(load8, "mov rax, [r9 - 8]");
LOADS(load32, "mov rax, [r9 + 312]");
LOADS(load_sib, "mov rax, [r9 + rcx * 8 + 312]");
LOADS(load_sse, "movdqu xmm0, [r9 + 312]; movq rax, xmm0");
LOADS(load_word, "mov eax, 0; mov ax, [r9 + 312]");
LOADS(load_vex, "vmovq xmm9, [r9 + rcx + 312]; vmovq rax, xmm9");
LOADS(add_offset, "lea rax, [rcx + 1]");
ASSEMBLY(load_global, "mov rax, [rip + fields]; ret");
ASSEMBLY(compare_global, "xor eax, eax; cmp qword ptr [rip + fields], 1; sete al; ret");
#define NOP5 ".byte 0x0f, 0x1f, 0x44, 0, 0; "
ASSEMBLY(switched, NOP5 "mov eax, 1; ret; .globl switched_on; switched_on: mov eax, 2; ret");
/* Flags, a scratch register, a vector and the red zone all live across the no-op. */
ASSEMBLY(barrier, "mov qword ptr [rsp - 128], 10; mov r8d, 100; movq xmm1, r8; stc; " NOP5
                  "movq rax, xmm1; adc rax, r8; add rax, [rsp - 128]; ret");
/* 0 with neither no-op taken, 11 with both. */
ASSEMBLY(group,
         "xor eax, eax; " NOP5 "1: nop; " NOP5 "ret; .globl group_first; group_first: add eax, 1;"
         "jmp 1b; .globl group_second; group_second: add eax, 10; ret");
ASSEMBLY(dispatch,
         "lea rdx, [rip + jump_table]; movsxd rax, dword ptr [rdx + 4]; add rax, rdx; jmp rax;"
         "dispatch_one: mov eax, 1; ret; .globl dispatch_two; dispatch_two: mov eax, 2; ret;"
         ".pushsection .rodata; .p2align 2; .type jump_table, @object; jump_table:"
         ".long dispatch_two - jump_table, dispatch_one - jump_table; .size jump_table, 8;"
         ".popsection");

volatile int8_t small = 1;
volatile int variable = 1;
volatile long wide = 1;
static const double literal = 1.0;
static const method vtable[] = {two, one};
method volatile callback = one;
struct {
    long volatile class;
    method volatile method;
} cache = {1, one};

#define READ(object) (*(volatile __typeof__(object) *)&(object))
#define RUNS(function)                                                                             \
    PROBE(function) {                                                                              \
        return function(x);                                                                        \
    }
#define GIVES(name, value)                                                                         \
    PROBE(name) {                                                                                  \
        return (long)(value);                                                                      \
    }

/* The class is 1 for `one` and 2 for `two`: 11 or 22, unless the pair is torn. */
OPAQUE long read_cache(long x) {
    long class = cache.class;
    for (int i = 0; i < 50; i++)
        __asm__ volatile("");
    return class * 10 + cache.method(x);
}

// clang-format off
RUNS(one) RUNS(calls) RUNS(calls_import) RUNS(short_jump) RUNS(long_jump) RUNS(short_branch)
RUNS(long_branch) RUNS(short_untaken) RUNS(long_untaken) RUNS(far_call) RUNS(far_jump)
RUNS(immediate8) RUNS(immediate32) RUNS(immediate64) RUNS(store) RUNS(load8) RUNS(load32)
RUNS(load_sib) RUNS(load_sse) RUNS(load_word) RUNS(load_vex) RUNS(add_offset) RUNS(load_global)
RUNS(compare_global) RUNS(switched) RUNS(group) RUNS(dispatch) RUNS(read_cache)
GIVES(limit, limit(5000))
GIVES(barrier, barrier(3) + 1000 * barrier_hits)
GIVES(small, small)
GIVES(variable, variable)
GIVES(wide, wide)
GIVES(literal, READ(literal) * 10)
GIVES(vtable, READ(vtable[1])(0))
GIVES(callback, callback(0))
GIVES(assign, variable = (int)x)
GIVES(count, __atomic_add_fetch(&wide, 1, __ATOMIC_RELAXED) > 1000000000000)
    // clang-format on
