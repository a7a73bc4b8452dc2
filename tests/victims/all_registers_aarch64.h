/* The assembly of all_registers.c. It works with x16 and x17, which no caller may count on. */
#pragma once

#define BEYOND_RESULT "x1, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14, x15, x18"
#define GENERAL "x0, " BEYOND_RESULT
#define VECTORS                                                                                    \
    "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, "   \
    "25, 26, 27, 28, 29, 30, 31"

enum {
    GENERAL_COUNT = 17,
    VECTOR_COUNT = 32,
    KEPT_ALIGNMENT = 16
};

/* The callers do not restore these. */
static inline __attribute__((always_inline)) void forget_saved_vectors(void) {
    __asm__ volatile("" ::: "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
}

OPAQUE void callee(void) {
    __asm__ volatile("adrp x16, is_replaced; str wzr, [x16, :lo12:is_replaced]" ::
                         : "x16", "memory");
}

__asm__(
    ".text;"
    ".macro begin name; .p2align 4; .type \\name, @function; \\name: .cfi_startproc;" LANDING_PAD
        PUSH_FRAME ".endm;"
    ".macro finish name;" POP_FRAME "ret; .cfi_endproc; .size \\name, . - \\name; .endm;"
    ".macro point_at name; adrp x16, \\name; add x16, x16, :lo12:\\name; .endm;"
    ".macro move how, name; point_at \\name;"
    "  .irp r, " GENERAL "; \\how \\r, [x16], #8; .endr;"
    "  .irp n, " VECTORS "; \\how q\\n, [x16], #16; .endr;"
    ".endm;"

    /* It writes no register, so that each spoiler clashes in just one. */
    "begin observe; move str, received; add x17, sp, #32; str x17, [x16];"
    "  point_at is_replaced; mov w17, #1; str w17, [x16]; point_at received_words;"
    "  slot = 32; .rept 512; ldr x17, [sp, #slot]; str x17, [x16], #8; slot = slot + 8; .endr;"
    "finish observe;"
    ".irp r, " GENERAL "; begin spoil_\\r; bl observe; mov \\r, #-1; finish spoil_\\r; .endr;"
    ".irp n, " VECTORS ";"
    "  begin spoil_v\\n; bl observe; movi v\\n\\().16b, #255; finish spoil_v\\n;"
    ".endr;"
    "begin spoil_all; bl observe;"
    "  .irp r, " GENERAL "; mov \\r, #-1; .endr;"
    "  .irp n, " VECTORS "; movi v\\n\\().16b, #255; .endr;"
    "finish spoil_all;"
    /* This one may replace a function without debug information, whose result could be x0. */
    "begin spoil_general; bl observe;"
    "  .irp r, " BEYOND_RESULT "; mov \\r, #-1; .endr;"
    "finish spoil_general;"

    ".macro call_with words; point_at given_words; mov x0, #8 * \\words;"
    "  1: cbz x0, 2f; sub x0, x0, #8; ldr x1, [x16, x0]; str x1, [sp, x0]; b 1b;"
    "  2: move ldr, given; mov x17, sp; str x17, [x16]; bl callee; move str, kept;"
    ".endm;"
    ".irp words, " WORDS "; room = (\\words + 1) / 2 * 16;"
    "  begin plain\\words; sub sp, sp, #room; .cfi_adjust_cfa_offset room;"
    "  call_with \\words; add sp, sp, #room; .cfi_def_cfa_offset 16; finish plain\\words;"
    "  begin framed\\words; mov x29, sp; .cfi_def_cfa_register 29; sub sp, sp, #room;"
    "  call_with \\words; mov sp, x29; .cfi_def_cfa_register 31; finish framed\\words;"
    ".endr;"
    ".data; .p2align 3; callers:"
    ".irp words, " WORDS "; .quad plain\\words, \\words, framed\\words, \\words; .endr;"
    ".quad 0, 0; .text");
