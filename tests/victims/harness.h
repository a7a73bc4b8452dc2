/* What a test's victim is made of: probes, which the test runs by name through a pipe. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

void harness_register(const char *name, long (*probe)(long));
/* Tells the test that a started probe has got this far, then blocks until it says `release`. */
void harness_wait(void);
/* Tells the test the same, and goes on. */
void harness_arrive(void);
int harness_main(void);

#ifdef __cplusplus
}
#endif

/* The compiler may assume nothing about such a function when it compiles a caller. */
#ifdef __clang__
#define OPAQUE __attribute__((noinline, weak))
#else
#define OPAQUE __attribute__((noipa))
#endif
#define NOINLINE __attribute__((noinline))

#define PROBE(name)                                                                                \
    static long probe_##name(long x);                                                              \
    __attribute__((constructor)) static void register_##name(void) {                               \
        harness_register(#name, probe_##name);                                                     \
    }                                                                                              \
    NOINLINE static long probe_##name(__attribute__((unused)) long x)

/* ASSEMBLY defines and declares a function, on x86 in Intel syntax. FUNCTION gives its text. */
#ifdef __x86_64__
#define IN_OUR_SYNTAX(text) ".intel_syntax noprefix\n" text ".att_syntax"
#else
#define IN_OUR_SYNTAX(text) text
#endif
#ifdef __ARM_FEATURE_BTI_DEFAULT
#define LANDING_PAD "bti c; " /* for a function that is called through a pointer */
#else
#define LANDING_PAD ""
#endif
#ifdef __aarch64__
#define PUSH_FRAME                                                                                 \
    "stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8; "
#define POP_FRAME                                                                                  \
    "ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30; "
#endif
#define ASSEMBLY(name, body)                                                                       \
    __asm__(".text; .p2align 4\n" IN_OUR_SYNTAX(FUNCTION(name, body)));                            \
    long name(long)
#define FUNCTION(name, body)                                                                       \
    ".globl " #name "; .type " #name ", @function\n" #name ": .cfi_startproc\n" body               \
    "\n.cfi_endproc; .size " #name ", . - " #name "\n"
