/* Read from its second byte, `helper` jumps two bytes into `f`. Nothing near them is padding. */
#include "harness.h"

#define WALL ".fill 144, 1, 0x50\n"
#define HELPER ".type helper, @function; helper: .byte 0xb8, 0xeb, 5, 0, 0, 0xc3\n"
#define F FUNCTION(f, "push rbx; pop rbx; mov eax, 1; ret")

__asm__(".text; .p2align 4\n" WALL HELPER ".intel_syntax noprefix\n" F ".att_syntax\n" WALL);
long f(long);

PROBE(f) {
    return f(x);
}
