/* Functions with each kind of landing pad, and one with none. Where the kernel guards the pages, a
 * missing pad or a wrong signature ends the process. Not linted: it is for arm64. */
#include "harness.h"

#include <setjmp.h>

OPAQUE long add_five(long x) {
    return x + 5;
}

#define SIGNED(key)                                                                                \
    "paci" key "sp; .cfi_negate_ra_state; " PUSH_FRAME "bl add_five; " POP_FRAME "auti" key        \
    "sp; .cfi_negate_ra_state; ret"
ASSEMBLY(padded, "bti c; add x0, x0, #5; ret");
ASSEMBLY(with_key_a, SIGNED("a"));
ASSEMBLY(with_key_b, ".cfi_b_key_frame; " SIGNED("b"));
/* Its jump may be written under running threads. */
ASSEMBLY(with_no_op,
         "paciasp; .cfi_negate_ra_state; nop; add x0, x0, #5; autiasp; .cfi_negate_ra_state; ret");
ASSEMBLY(bare, "add x0, x0, #7; ret");

long (*volatile pointers[])(long) = {padded, with_key_a, with_key_b, with_no_op};

PROBE(call) {
    return pointers[x](0);
}

PROBE(all) {
    long digits = 0;
    for (int i = 0; i < 4; i++)
        digits = digits * 10 + pointers[i](0);
    return digits;
}

static jmp_buf way_out;
static char *volatile seen_return;

OPAQUE void leave(void) {
    seen_return = __builtin_return_address(0);
    longjmp(way_out, 1);
}

/* Only a function that never returns can begin with a call. */
ASSEMBLY(calls_first, "bl leave");
ASSEMBLY(calls_pointer_first, "blr x0");

/* How far into the function its call would have returned. */
PROBE(first_call) {
    if (setjmp(way_out))
        return seen_return - (x ? (char *)calls_pointer_first : (char *)calls_first);
    return x ? calls_pointer_first((long)leave) : calls_first(0);
}
