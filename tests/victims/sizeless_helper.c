/* Read wrongly, `helper` jumps into `f`: on x86 from its second byte, and on arm64 in its literal.
 * Nothing near them is padding. */
#include "harness.h"

#ifdef __aarch64__
#define WALL ".fill 36, 4, 0x91000400\n"
#define HELPER ".type helper, @function; helper: ldr w0, 1f; ret; 1: .word 0x14000002\n"
#define F FUNCTION(f, "bti c; mov x0, #1; ret")
#else
#define WALL ".fill 144, 1, 0x50\n"
#define HELPER ".type helper, @function; helper: .byte 0xb8, 0xeb, 5, 0, 0, 0xc3\n"
#define F FUNCTION(f, "push rbx; pop rbx; mov eax, 1; ret")
#endif

__asm__(".text; .p2align 4\n" WALL HELPER IN_OUR_SYNTAX(F) "\n" WALL);
long f(long);

PROBE(f) {
    return f(x);
}
