/* The assembly of all_registers.c. */
#pragma once

#define GENERAL "rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"

enum {
    GENERAL_COUNT = 9,
    VECTOR_COUNT = 16,
    KEPT_ALIGNMENT = 64
};

static inline void forget_saved_vectors(void) {}

OPAQUE void callee(void) {
    is_replaced = 0;
}

__asm__(".intel_syntax noprefix; .text;"
        ".macro begin name; .p2align 4; .type \\name, @function; \\name: .cfi_startproc; .endm;"
        ".macro finish name; ret; .cfi_endproc; .size \\name, . - \\name; .endm;"
        ".macro store to; slot = 0;"
        "  .irp r, " GENERAL "; mov [rip + \\to + slot], \\r; slot = slot + 8; .endr;"
        "  .irp n, " VECTORS "; movups [rip + \\to + slot], xmm\\n; slot = slot + 16; .endr;"
        ".endm;"
        ".macro load from; slot = 0;"
        "  .irp r, " GENERAL "; mov \\r, [rip + \\from + slot]; slot = slot + 8; .endr;"
        "  .irp n, " VECTORS "; movups xmm\\n, [rip + \\from + slot]; slot = slot + 16; .endr;"
        ".endm;"

        /* It writes no register, so that each spoiler clashes in just one. */
        "begin observe; store received; mov [rip + received + slot], rsp;"
        "  add qword ptr [rip + received + slot], 16; mov dword ptr [rip + is_replaced], 1;"
        "  slot = 0; .rept 512; push [rsp + 16 + slot]; pop [rip + received_words + slot];"
        "  slot = slot + 8; .endr;"
        "finish observe;"
        ".irp r, " GENERAL "; begin spoil_\\r; call observe; mov \\r, -1; finish spoil_\\r; .endr;"
        ".irp n, " VECTORS ";"
        "  begin spoil_xmm\\n; call observe; pcmpeqd xmm\\n, xmm\\n; finish spoil_xmm\\n;"
        ".endr;"
        "begin spoil_all; call observe;"
        "  .irp r, " GENERAL "; mov \\r, -1; .endr;"
        "  .irp n, " VECTORS "; pcmpeqd xmm\\n, xmm\\n; .endr;"
        "finish spoil_all;"
        /* This one may replace a function without debug information, whose result could be xmm0. */
        "begin spoil_general; call observe;"
        "  .irp r, " GENERAL "; mov \\r, -1; .endr;"
        "finish spoil_general;"

        ".macro call_with words; mov ecx, \\words; lea rsi, [rip + given_words]; mov rdi, rsp;"
        "  rep movsq; load given; mov [rip + given + slot], rsp; call callee; store kept;"
        ".endm;"
        ".irp words, " WORDS ";"
        "  begin plain\\words; sub rsp, 8 * \\words; .cfi_adjust_cfa_offset 8 * \\words;"
        "  call_with \\words; add rsp, 8 * \\words; .cfi_def_cfa_offset 8; finish plain\\words;"
        "  begin framed\\words; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16;"
        "  mov rbp, rsp; .cfi_def_cfa_register rbp; sub rsp, 8 * \\words;"
        "  call_with \\words; leave; .cfi_def_cfa rsp, 8; finish framed\\words;"
        ".endr;"
        ".data; .p2align 3; callers:"
        ".irp words, " WORDS "; .quad plain\\words, \\words, framed\\words, \\words; .endr;"
        ".quad 0, 0; .text; .att_syntax");
