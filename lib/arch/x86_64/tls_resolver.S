/* The resolver of a patch's TLS descriptors for a library whose variables have no fixed offset from
 * the thread pointer. It is an hp_template: data here, and copied into targets.
 *
 * rax points to the descriptor, whose argument points to a module and an offset. The caller keeps
 * values in every other register, and __tls_get_addr may call malloc, so all of them are saved.
 * Constants: the address of __tls_get_addr, then an hp_save_area. */

#define XSAVE_HEADER 512

    .intel_syntax noprefix
    .section .rodata
    .balign 4
    .globl hp_template_tls_resolver
    .hidden hp_template_tls_resolver
hp_template_tls_resolver:
    .long .Lconstants - .Lstart, .Lend - .Lconstants
.Lstart:
    endbr64
    push rbp
.Lpushed:
    mov rbp, rsp
.Lframed:
    .irp reg, rdi, rsi, rdx, rcx, r8, r9, r10, r11
    push \reg
    .endr
    mov rdi, [rax + 8]
    sub rsp, [rip + .Lconstants + 16]
    and rsp, -64
    cmp qword ptr [rip + .Lconstants + 8], 0
    je .Lwithout_xsave

    xor edx, edx
    .irp at, 0, 8, 16, 24, 32, 40, 48, 56
    mov [rsp + XSAVE_HEADER + \at], rdx
    .endr
    mov eax, [rip + .Lconstants + 8]
    xsave64 [rsp]
    call [rip + .Lconstants]
    mov rdi, rax
    mov eax, [rip + .Lconstants + 8]
    xor edx, edx
    xrstor64 [rsp]
    mov rax, rdi
    jmp .Lfound

.Lwithout_xsave:
    fxsave64 [rsp]
    call [rip + .Lconstants]
    fxrstor64 [rsp]

.Lfound:
    sub rax, fs:0
    lea rsp, [rbp - 64]
    .irp reg, r11, r10, r9, r8, rcx, rdx, rsi, rdi
    pop \reg
    .endr
    pop rbp
.Lpopped:
    ret

/* Call-frame instructions. In a copy, the constants take their place. */
.Lconstants:
    .byte 0x02, .Lpushed - .Lstart, 0x0e, 16, 0x86, 2       /* frame at rsp + 16, rbp saved */
    .byte 0x02, .Lframed - .Lpushed, 0x0d, 6                /* frame at rbp + 16 */
    .byte 0x02, .Lpopped - .Lframed, 0x0c, 7, 8, 0xc6       /* as on entry */
.Lend:

    .section .note.GNU-stack, "", @progbits
