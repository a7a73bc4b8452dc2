/* The assembly of sites.c. */
#pragma once

#include <sys/mman.h>

/* The page of one address and the low bits of another lead to neither's value. */
_Alignas(4096) long next_page[1024] = {[512 + 100] = 2};
const long constants[] = {0x1400000014000000};

ASSEMBLY(calls, PUSH_FRAME "mov x0, #3; bl one; " POP_FRAME "ret");
ASSEMBLY(calls_import, PUSH_FRAME "mov x0, #-1; bl labs; " POP_FRAME "ret");
/* Each gives 1 as it is, 2 if its jump is not taken, and 3 at NAME_third. */
#define JUMPS(name, jump)                                                                          \
    ASSEMBLY(name, "cmp xzr, xzr; " jump " 1f; mov x0, #2; ret; 1: mov x0, #1; ret; .globl " #name \
                   "_third; " #name "_third: mov x0, #3; ret")
JUMPS(long_jump, "b");
JUMPS(if_equal, "b.eq");
JUMPS(if_unequal, "b.ne");
JUMPS(if_zero, "cbz xzr,");
JUMPS(if_nonzero, "cbnz wzr,");
JUMPS(if_clear, "tbz xzr, #40,");
JUMPS(if_set, "tbnz wzr, #3,");
#define ADDRESS_OF_ONE(reg)                                                                        \
    "movz " reg ", #:abs_g3:one; movk " reg ", #:abs_g2_nc:one; movk " reg                         \
    ", #:abs_g1_nc:one; movk " reg ", #:abs_g0_nc:one; "
ASSEMBLY(far_call, PUSH_FRAME ADDRESS_OF_ONE("x9") "blr x9; " POP_FRAME "ret");
ASSEMBLY(far_jump, ADDRESS_OF_ONE("x16") "br x16");
ASSEMBLY(short_far_jump, "movz x17, #:abs_g1:one; movk x17, #:abs_g0_nc:one; br x17");
ASSEMBLY(immediate16, "mov x0, #1; ret");
ASSEMBLY(immediate32, "mov w0, #1; ret");
ASSEMBLY(immediate48, "movz x0, #1; movk x0, #0, lsl #16; movk x0, #0, lsl #32; ret");
ASSEMBLY(
    interleaved,
    "movz x0, #1; movz x1, #7; movk x0, #0, lsl #16; movk x1, #1, lsl #16; add x0, x0, x1; ret");
#define DISTANCE ".rept 3; add x2, x2, x3; .endr; "
ASSEMBLY(distant_part, "movz x0, #1; " DISTANCE "movk x0, #1, lsl #16; ret");
ASSEMBLY(shared_part,
         "cbz x0, 1f; movz x0, #1; b 2f; 1: movz x0, #2; 2: movk x0, #1, lsl #16; ret");
ASSEMBLY(limit, "mov x1, x0; cmp x1, #1000; cset x0, lt; ret");
ASSEMBLY(add_offset, "mov x0, xzr; add x0, x0, #1; ret");
ASSEMBLY(masked, "mov x0, #-1; and x0, x0, #1; ret");
ASSEMBLY(chained, "cmp xzr, xzr; mov x1, #-7; ccmp x1, #1, #0, eq; cset x0, eq; ret");
ASSEMBLY(store, "mov x0, #1; stp x0, x0, [sp, #-16]!; .cfi_def_cfa_offset 16; mov x1, #7; str x1, "
                "[sp, #8]; ldr x0, [sp], #16; .cfi_def_cfa_offset 0; ret");
#define LOADS(name, body)                                                                          \
    ASSEMBLY(name, "adrp x9, fields + 8; add x9, x9, :lo12:fields + 8; " body "; ret")
LOADS(load_unscaled, "ldur x0, [x9, #-8]");
LOADS(load_byte, "ldrb w0, [x9, #312]");
LOADS(load_vector, "ldr q0, [x9, #304]; mov x0, v0.d[1]");
LOADS(load_pair, "ldp x1, x0, [x9, #304]");
ASSEMBLY(load_global, "adrp x0, fields; ldr x0, [x0, :lo12:fields]; ret");
ASSEMBLY(take_address,
         "adrp x1, fields; mov x0, xzr; add x1, x1, :lo12:fields; ldr x0, [x1, x0]; ret");
ASSEMBLY(shared_page, "adrp x1, fields; ldr x0, [x1, :lo12:fields]; ldr x2, [x1, :lo12:fields + "
                      "8]; add x0, x0, x2; ret");
ASSEMBLY(distant_page, "adrp x1, fields; " DISTANCE "ldr x0, [x1, :lo12:fields]; ret");
ASSEMBLY(near_address, "adr x1, fields; ldr x0, [x1]; ret");
/* Its literal is no instruction, and code follows it. */
ASSEMBLY(pooled, "ldr x0, 1f; b 2f; 1: .quad 0x10001; 2: add x0, x0, #1; ret");
ASSEMBLY(switched, "nop; mov x0, #1; ret; .globl switched_on; switched_on: mov x0, #2; ret");
/* Flags, the veneers' registers, a vector and the return address all live across the no-op. */
ASSEMBLY(barrier, "mov x16, #10; mov x17, #100; mov v9.d[1], x17; cmp xzr, xzr; nop; mov x0, "
                  "v9.d[1]; adc x0, x0, x17; add x0, x0, x16; ret");
/* 0 with neither no-op taken, 11 with both. Its gates must keep x16 and x17. */
ASSEMBLY(
    group,
    "mov x16, #0; nop; 1: mov x17, x16; nop; 2: mov x0, x17; ret; .globl group_first; group_first: "
    "add x16, x16, #1; b 1b; .globl group_second; group_second: add x17, x17, #10; b 2b");
ASSEMBLY(dispatch,
         "adr x2, jump_table; ldrsw x0, [x2, #4]; add x0, x0, x2; br x0;"
         "dispatch_one: bti j; mov x0, #1; ret; .globl dispatch_two; dispatch_two: bti j; mov x0, "
         "#2; ret;"
         ".pushsection .rodata; .p2align 2; .type jump_table, @object; jump_table:"
         ".long dispatch_two - jump_table, dispatch_one - jump_table; .size jump_table, 8;"
         ".popsection");

/* Each reads its argument between the parts of a site, and gives 1. */
ASSEMBLY(pauses_in_address, "adrp x1, fields; ldr x2, [x0]; ldr x0, [x1, :lo12:fields]; ret");
ASSEMBLY(pauses_in_constant, "movz x1, #1; ldr x2, [x0]; movk x1, #0, lsl #16; mov x0, x1; ret");

static void *forbidden;

static void wait_and_allow(int signal) {
    harness_wait();
    mprotect(forbidden, 1, PROT_READ);
}

/* With 1, the thread waits between those parts. */
static long maybe_forbidden(long x) {
    signal(SIGSEGV, wait_and_allow);
    forbidden = mmap(NULL, 1, x ? PROT_NONE : PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (long)forbidden;
}

PROBE(pauses_in_address) {
    return pauses_in_address(maybe_forbidden(x));
}

PROBE(pauses_in_constant) {
    return pauses_in_constant(maybe_forbidden(x));
}

#define ACROSS_PAGES FUNCTION(across_pages, "movz x0, #1; movk x0, #0, lsl #16; ret")
#define BEYOND_TESTS FUNCTION(beyond_tests, "mov x0, #4; ret")
#define BEYOND_BRANCHES FUNCTION(beyond_branches, "ret")
__asm__(".text; .p2align 12; .skip 4092\n" ACROSS_PAGES ".skip 40000\n" BEYOND_TESTS
        ".section .distant, \"ax\"\n" BEYOND_BRANCHES ".text");

// clang-format off
RUNS(if_equal) RUNS(if_unequal) RUNS(if_zero) RUNS(if_nonzero) RUNS(if_clear) RUNS(if_set)
RUNS(immediate16) RUNS(immediate48) RUNS(interleaved) RUNS(masked) RUNS(chained) RUNS(load_unscaled)
RUNS(load_byte) RUNS(load_vector) RUNS(load_pair) RUNS(take_address) RUNS(shared_page)
RUNS(distant_page) RUNS(near_address) RUNS(pooled)
    // clang-format on
