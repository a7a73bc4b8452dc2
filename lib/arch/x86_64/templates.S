/* Code that is copied into targets. It is data here, and never runs in this process.
 *
 * A template's code runs from label 1 to label 9. In the copy, its constants follow at label 9. Here
 * its call-frame program does, up to label 8. */
#include <sys/syscall.h>

#define SIG_SETMASK 2
#define FUTEX_WAIT_PRIVATE 128
#define ETIMEDOUT 110
#define PTHREAD_CANCEL_DISABLE 1
#define RED_ZONE 128

    .intel_syntax noprefix
    .section .rodata

.macro template name
    .balign 4
    .globl \name
    .hidden \name
\name:
    .long 9f - 1f, 8f - 9f
1:
.endm

/* Call-frame instructions. */
.macro cfa_advance from, to
    .byte 0x02, \to - \from
.endm
.macro cfa_offset bytes
    .byte 0x0e
    .uleb128 \bytes
.endm

/* Saves the floating-point and vector registers below rsp, and leaves rsp aligned and pointing at
 * them. `area` is the address of an hp_save_area. Clobbers rax and rdx. */
.macro save_vectors area
    sub rsp, [\area + 8]
    and rsp, -64
    xor eax, eax                /* XRSTOR faults unless the rest of the header is zero */
    .irp at, 512, 520, 528, 536, 544, 552, 560, 568
    mov [rsp + \at], rax
    .endr
    with_save_area \area, xsave64, fxsave64
    emms
    cld
.endm

.macro restore_vectors area
    with_save_area \area, xrstor64, fxrstor64
.endm

.macro with_save_area area, modern, legacy
    mov eax, [\area]
    mov edx, [\area + 4]
    test eax, eax
    jz .Llegacy\@
    \modern [rsp]
    jmp .Ldone\@
.Llegacy\@:
    \legacy [rsp]
.Ldone\@:
.endm

/* Restores a borrowed thread. Constants: its signal mask, nine registers, and its pc. No instruction
 * here changes the flags, and the thread is on its own stack, so a signal may arrive as soon as the
 * mask is restored. */
template hp_template_give_back
    mov eax, SYS_rt_sigprocmask
    mov edi, SIG_SETMASK
    lea rsi, [rip + 9f]
    mov edx, 0
    mov r10d, 8
    syscall
    .globl hp_template_given_back
    .hidden hp_template_given_back
hp_template_given_back:
    .set at, 8
    .irp reg, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11
    mov \reg, [rip + 9f + at]
    .set at, at + 8
    .endr
    jmp [rip + 9f + at]
9:
8:

/* The long stubs start here, in case the tracer died before it had blocked signals. A handler on this
 * thread could spin for ever on a self-jump that only this thread can remove. */
template hp_template_block_signals
    mov eax, SYS_rt_sigprocmask
    mov edi, SIG_SETMASK
    lea rsi, [rip + 2f]
    xor edx, edx
    mov r10d, 8
    syscall
    jmp 9f
2:  .quad -1
9:
8:

/* Runs the steps at rbx, five words each, up to one of kind 0. The first failure stays in rbp.
 * If r9 is set the processor has protection keys. All are opened, and r8 keeps the old PKRU. */
template hp_template_writer
    test r9, r9
    jz 6f
    xor ecx, ecx
    rdpkru                      /* clears edx, as wrpkru needs */
    mov r8d, eax
    xor eax, eax
    wrpkru
6:  xor ebp, ebp
    sub rbx, 40
2:  add rbx, 40
    mov rax, [rbx]
    test rax, rax
    jz 7f
    cmp eax, 3                  /* clean-up runs in any case */
    je 5f
    test rbp, rbp
    jnz 2b
    cmp eax, 2
    je 5f
    mov rdi, [rbx + 8]          /* word, mask, before, after */
    mov rax, [rdi]
3:  mov rdx, rax
    and rdx, [rbx + 16]
    cmp rdx, [rbx + 24]
    jne 4f
    xor rdx, rax
    or rdx, [rbx + 32]
    lock cmpxchg [rdi], rdx
    jne 3b
    jmp 2b
4:  mov ebp, 1
    jmp 2b
5:  mov rax, [rbx + 8]          /* number and three arguments */
    mov rdi, [rbx + 16]
    mov rsi, [rbx + 24]
    mov rdx, [rbx + 32]
    syscall
    test rbp, rbp
    cmovz rbp, rax
    jmp 2b
7:  test r9, r9
    jz 9f
    mov eax, r8d
    xor ecx, ecx
    xor edx, edx
    wrpkru
9:
8:

/* Sets the state in edi, and leaves the old one at rsp + 12. */
.macro set_cancel_state
    cmp qword ptr [rbx + 40], 0
    je .Lnone\@
    lea rsi, [rsp + 12]
    call [rbx + 40]
.Lnone\@:
.endm

/* Calls [rbx] with [rbx + 8] and [rbx + 16] on the stack at [rbx + 24]; the result goes to rbp.
 * If [rbx + 32] is __errno_location, errno is preserved. If [rbx + 40] is pthread_setcancelstate,
 * cancellation is off meanwhile. An hp_save_area is at rbx + 48. */
template hp_template_call
    mov rsp, [rbx + 24]
    save_vectors rbx+48
    sub rsp, 16
    mov rax, [rbx + 32]
    mov [rsp], rax
    test rax, rax
    jz 2f
    call rax
    mov [rsp], rax
    mov eax, [rax]
    mov [rsp + 8], eax
2:  mov edi, PTHREAD_CANCEL_DISABLE
    set_cancel_state
    mov rdi, [rbx + 8]
    mov rsi, [rbx + 16]
    xor eax, eax
    call [rbx]
    mov rbp, rax
    mov edi, [rsp + 12]
    set_cancel_state
    pop rax
    pop rdx
    test rax, rax
    jz 3f
    mov [rax], edx
3:  restore_vectors rbx+48
9:
8:

/* Stores rbp in the hp_outcome at r12, and sleeps 250 ms for the tracer to stop the thread. It uses
 * sigtimedwait, because nanosleep would erase the restart block of the thread's own call. If no
 * tracer comes, it pops its five constants into the registers that hp_template_give_back leaves
 * alone, and goes on into that. */
template hp_template_report
    mov [r12 + 8], rbp
    mov qword ptr [r12], 1
    mov eax, SYS_rt_sigtimedwait
    lea rdi, [rip + 2f]
    xor esi, esi
    mov rdx, rdi
    mov r10d, 8
    syscall
    lea rsp, [rip + 9f]
    popfq
    pop rbx
    pop rbp
    pop r12
    pop rsp
    jmp 9f + 40
2:  .quad 0, 250000000
9:
8:

/* Sleeps while the hold word is 1. Constant: that word's address. After 100 ms it clears the word
 * itself, in case the tracer has died. */
template hp_template_park
    push rdi
2:  mov rdi, [rip + 9f]
    cmp dword ptr [rdi], 1
    jne 5f
    sub rsp, 48
3:  .set at, 0
    .irp reg, rax, rcx, rdx, rsi, r10, r11
    mov [rsp + at], \reg
    .set at, at + 8
    .endr
    mov eax, SYS_futex
    mov esi, FUTEX_WAIT_PRIVATE
    mov edx, 1
    lea r10, [rip + 7f]
    syscall
    cmp eax, -ETIMEDOUT
    jne 4f
    mov dword ptr [rdi], 0
4:  .set at, 0
    .irp reg, rax, rcx, rdx, rsi, r10, r11
    mov \reg, [rsp + at]
    .set at, at + 8
    .endr
    add rsp, 48
5:  pop rdi
6:  ret
7:  .quad 0, 100000000
9:  cfa_advance 1b, 2b
    cfa_offset 16
    cfa_advance 2b, 3b
    cfa_offset 64
    cfa_advance 3b, 5b
    cfa_offset 16
    cfa_advance 5b, 6b
    cfa_offset 8
8:

/* Sets the zero flag if the patch is off. Constant: the address of the pointer to its switch byte. */
template hp_template_decide
    push rax
2:  mov rax, [rip + 9f]
    mov rax, [rax]
    cmp byte ptr [rax], 0
    pop rax
3:  ret
9:  cfa_advance 1b, 2b
    cfa_offset 16
    cfa_advance 2b, 3b
    cfa_offset 8
8:

/* Calls a function and preserves every register. Constants: the function, the address to go on at,
 * and an hp_save_area. That address is pushed, so that unwinders see an ordinary call from there. */
template hp_template_transparent_call
    lea rsp, [rsp - RED_ZONE]
    push [rip + 9f + 8]
    push rbp
    mov rbp, rsp
2:  pushfq
    .irp reg, rax, rdx, rcx, rsi, rdi, r8, r9, r10, r11
    push \reg
    .endr
    save_vectors rip+9f+16
    mov rax, [rbp - 16]
    mov rdx, [rbp - 24]
    call [rip + 9f]
    restore_vectors rip+9f+16
    lea rsp, [rbp - 80]
    .irp reg, r11, r10, r9, r8, rdi, rsi, rcx, rdx, rax
    pop \reg
    .endr
    popfq
    pop rbp
3:  lea rsp, [rsp + RED_ZONE + 8]
    jmp [rip + 9f + 8]
9:  .byte 0x07, 16              /* no caller is known until the frame is built */
    cfa_advance 1b, 2b
    .byte 0x0c, 6               /* the frame is at rbp + ... */
    .uleb128 RED_ZONE + 16
    .byte 0x80 + 6, (RED_ZONE + 16) / 8, 0x80 + 16, (RED_ZONE + 8) / 8
    cfa_advance 2b, 3b
    .byte 0x07, 16
8:

    .section .note.GNU-stack, "", @progbits
