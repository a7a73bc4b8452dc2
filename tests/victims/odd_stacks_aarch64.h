/* The assembly of odd_stacks.c. odd_stacks_x86_64.h says what each function is for. */
#pragma once

#define READ_ARGUMENTS                                                                             \
    "adrp x0, wake_pipe; ldr w0, [x0, :lo12:wake_pipe]; adrp x1, wake_byte;"                       \
    "add x1, x1, :lo12:wake_byte; mov x2, #1;"
#define WAIT READ_ARGUMENTS "mov x8, #63; svc #0;"
#define ADJACENT(code) __asm__(".text; .p2align 4\n" code)
#define LAND "hint #34;"
#define PUSH                                                                                       \
    "stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8;"
#define POP "ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30;"

ADJACENT(FUNCTION(outer, PUSH "blr x1;" POP "mov x0, #1; ret"));
long outer(long argument, long (*callee)(long));

/* On another stack, x30 is cleared: it would give the thread away. */
ADJACENT(".globl wait_on; wait_on:" LAND "mov x9, sp; mov x10, x30; cbz x0, 1f; mov sp, x0;"
         "mov x30, #0; 1:" WAIT "mov sp, x9; mov x30, x10; ret\n");
long wait_on(long stack_pointer);

/* These keep their return address where their tables do not say. */
#define HIDING(rules) LAND rules "str x30, [sp, #-16]!; mov x30, #0;" WAIT "ldr x30, [sp], #16; ret"
ASSEMBLY(hide_caller, HIDING(""));
ASSEMBLY(lose_frame_pointer, HIDING(".cfi_undefined 29;"));

ASSEMBLY(skip_caller, HIDING(".cfi_def_cfa_offset 48; .cfi_offset 30, -8;"));
ASSEMBLY(decoy, ".cfi_def_cfa_offset 16; .cfi_offset 30, -8; nop; ret");
ASSEMBLY(plant_decoy, PUSH "adr x0, decoy + 4; stp xzr, xzr, [sp, #-16]!; stp xzr, x0, [sp, #-16]!;"
                           "adr x1, skip_caller; bl outer; add sp, sp, #32;" POP "ret");

ADJACENT(FUNCTION(ends_in_syscall, WAIT) FUNCTION(after_syscall, "mov x0, #1; ret"));
long ends_in_syscall(void);

/* A jump overwrites one instruction, so no thread can be within it. */
ADJACENT(FUNCTION(early_syscall, "mov x8, #63; svc #0; mov x0, #1; ret"));
long early_syscall(int fd, void *bytes, size_t size);

ASSEMBLY(just_wait, LAND WAIT "ret");
ADJACENT(FUNCTION(ends_in_call, PUSH "bl just_wait")
             FUNCTION(after_call,
                      ".cfi_def_cfa_offset 16; .cfi_offset 30, -8;" POP "mov x0, #1; ret"));
long ends_in_call(void);

ASSEMBLY(faults_at_once, "ldr x0, [x0, #1024]; ret");

static void forge_signal_frame(siginfo_t *frame, const char *stack) {
    mcontext_t *registers = &((ucontext_t *)(frame + 1))->uc_mcontext;
    registers->sp = (uintptr_t)stack;
    memcpy(registers->__reserved, (uint32_t[]){0x46508001, 528}, 8);
}

static void set_first_argument(ucontext_t *context, intptr_t value) {
    context->uc_mcontext.regs[0] = (uint64_t)value;
}

/* The only trace of `outer` is x30, and with pointer authentication that is signed. */
ADJACENT(".globl signs_without_table; signs_without_table: hint #25;" WAIT "hint #29; ret\n");
long signs_without_table(long);

PROBE(signed_link_register) {
    arrive();
    return outer(0, signs_without_table);
}

/* The same on the stack. */
ADJACENT(".globl stacks_signed; stacks_signed: hint #25; str x30, [sp, #-16]!; mov x30, #0;" WAIT
         "ldr x30, [sp], #16; hint #29; ret\n");
long stacks_signed(long);

PROBE(signed_on_the_stack) {
    arrive();
    return outer(0, stacks_signed);
}

/* As in an epilogue of clang 14: the frame is gone, but the table still goes by x29. That leads
 * soundly to the root, past the frame of `framed`. */
ADJACENT(FUNCTION(framed, PUSH "mov x29, sp; bl stale_rules;" POP "mov x0, #1; ret")
             FUNCTION(stale_rules,
                      ".cfi_def_cfa 29, 16; .cfi_offset 29, -16; .cfi_offset 30, -8;" WAIT "ret"));
long framed(void);

PROBE(stale_rules) {
    arrive();
    return framed();
}
