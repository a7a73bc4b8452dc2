/* Callers that keep a value in every scratch register across a call of `callee`, and pass it stack
 * arguments of many sizes. Each spoil_NAME can stand in for `callee`, and changes that register.
 * Compile it with -g, which tells that `callee` has no result. */
#include "harness.h"

#include <stddef.h>

#define GENERAL "rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define WORDS "0, 1, 2, 3, 15, 16, 17, 18, 511, 512"

enum {
    MAX_WORDS = 512
};

typedef struct {
    uint64_t general[9], vectors[16][2];
    uint64_t stack_pointer;
} registers;

registers given, received, kept;
uint64_t given_words[MAX_WORDS], received_words[MAX_WORDS];
int is_replaced;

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

typedef struct {
    void (*call)(void);
    size_t words;
} caller;

extern const caller callers[];

static uint64_t fresh_value(void) {
    static uint64_t last;
    return last += UINT64_C(0x9e3779b97f4a7c15);
}

/* `depth` moves the stack, so that the arguments lie at each alignment. */
OPAQUE const char *fault_of(const caller *one, size_t depth) {
    const size_t size = offsetof(registers, stack_pointer);
    /* `observe` reads this far up the stack, whatever was passed. */
    volatile char *room = __builtin_alloca(sizeof received_words + depth);
    room[0] = 0;
    for (size_t i = 0; i < size; i += sizeof(uint64_t))
        memcpy((char *)&given + i, &(uint64_t){fresh_value()}, sizeof(uint64_t));
    for (size_t i = 0; i < one->words; i++)
        given_words[i] = fresh_value();
    one->call();
    if (memcmp(&kept, &given, size) != 0)
        return "a register was not kept";
    if (!is_replaced)
        return NULL;
    if (memcmp(&received, &given, size) != 0)
        return "a register did not arrive";
    if (memcmp(received_words, given_words, one->words * sizeof *given_words) != 0)
        return "a stack argument did not arrive";
    if (received.stack_pointer % 64 != (given.stack_pointer & 48))
        return "the arguments lost their alignment";
    return NULL;
}

/* How many calls went to a spoiler; or -1 after a fault. */
PROBE(replaced_calls) {
    long count = 0;
    for (const caller *one = callers; one->call; one++)
        for (size_t depth = 0; depth < 64; depth += 16) {
            const char *fault = fault_of(one, depth);
            if (fault) {
                fprintf(stderr, "%s, with %zu words\n", fault, one->words);
                return -1;
            }
            count += is_replaced;
        }
    return count;
}
