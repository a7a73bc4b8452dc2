/* The assembly of odd_stacks.c. */
#pragma once

#define READ_ARGUMENTS "mov edi, [rip + wake_pipe]; lea rsi, [rip + wake_byte]; mov edx, 1;"
#define WAIT READ_ARGUMENTS "xor eax, eax; syscall;"
#define ADJACENT(code) __asm__(".text; .p2align 4; .intel_syntax noprefix\n" code ".att_syntax")

/* The function that most probes keep on the stack. Its callee returns into its first five bytes. */
ADJACENT(FUNCTION(outer, "push rbx; .cfi_def_cfa_offset 16; call rsi; pop rbx;"
                         ".cfi_def_cfa_offset 8; mov eax, 1; ret"));
long outer(long argument, long (*callee)(long));

/* It has no unwind table, and waits with its argument as the stack pointer, unless that is 0. */
ADJACENT(".globl wait_on; wait_on: mov r8, rsp; test rdi, rdi; cmovnz rsp, rdi;" WAIT
         "mov rsp, r8; ret\n");
long wait_on(long stack_pointer);

/* Its table does not mention the push, so its return address seems to be null. */
ASSEMBLY(hide_caller, "push 0;" WAIT "pop rax; ret");

/* Its table says that the caller's frame pointer is lost, which libunwind takes for the end. */
ASSEMBLY(lose_frame_pointer, ".cfi_undefined rbp;" WAIT "ret");

/* Its table leads past outer's frame to a decoy, whose own return address is null. */
ASSEMBLY(skip_caller, ".cfi_def_cfa_offset 32;" WAIT "ret");
ASSEMBLY(decoy, "nop; ret");
ASSEMBLY(plant_decoy, "push 0; lea rax, [rip + decoy + 1]; push rax; lea rsi, [rip + skip_caller];"
                      "call outer; add rsp, 16; ret");

/* The thread's pc is in the second function, but its call will be restarted in the first. */
ADJACENT(FUNCTION(ends_in_syscall, WAIT) FUNCTION(after_syscall, "mov eax, 1; ret"));
long ends_in_syscall(void);

/* The same for the bytes that a jump overwrites: the pc is just past them. */
ADJACENT(FUNCTION(early_syscall, "xor eax, eax; nop; syscall; mov eax, 1; ret"));
long early_syscall(int fd, void *bytes, size_t size);

/* The return address is the first byte of the second function. */
ASSEMBLY(just_wait, WAIT "ret");
ADJACENT(FUNCTION(ends_in_call, "mov eax, 0; call just_wait")
             FUNCTION(after_call, "mov eax, 1; ret"));
long ends_in_call(void);

/* A signal frame holds the address of this function's first byte, which is no return address. */
ASSEMBLY(faults_at_once, "mov rax, [rdi + 1024]; ret");

static void forge_signal_frame(ucontext_t *frame, const char *stack) {
    frame->uc_mcontext.gregs[REG_CSGSFS] = 0x33;
    frame->uc_mcontext.gregs[REG_RSP] = (greg_t)stack;
}

static void set_first_argument(ucontext_t *context, intptr_t value) {
    context->uc_mcontext.gregs[REG_RDI] = value;
}
