/* The assembly of sites.c. */
#pragma once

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

// clang-format off
RUNS(short_jump) RUNS(short_branch) RUNS(long_branch) RUNS(short_untaken) RUNS(long_untaken)
RUNS(immediate8) RUNS(immediate64) RUNS(load8) RUNS(load32) RUNS(load_sib) RUNS(load_sse)
RUNS(load_word) RUNS(load_vex) RUNS(compare_global)
    // clang-format on
