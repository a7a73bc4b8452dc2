/* The pad that counts calls. */
#include "arch/aarch64/words.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A program cannot read its processor's number, so a Fibonacci hash of the stack's page chooses the
 * word. None of these instructions sets the flags. */
uint64_t hp_emit_counting(hp_pads *pads, hp_counter counter, bool mid_function, uint64_t next) {
    enum {
        FRAME = 32 + SPARED_STACK
    };
    hp_buffer *code = pads->code;
    uint64_t start = PUT(code, stp_pre(IP0, IP1, SP, -FRAME), str(X0, SP, 16), add_imm(IP0, SP, 0),
                         lsr(IP0, IP0, 12));
    a64_put_constant(code, IP1, GOLDEN_RATIO);
    PUT(code, madd(IP0, IP0, IP1, ZR), lsr(IP0, IP0, 64U - counter.order));
    a64_put_constant(code, IP1, counter.stride);
    a64_put_constant(code, X0, counter.first);
    PUT(code, madd(IP0, IP0, IP1, X0));
    uint64_t again = PUT(code, ldxr(IP1, IP0), add_imm(IP1, IP1, 1), stxr(X0, IP1, IP0));
    a64_put_aimed(code, cbnz(X0), again);
    PUT(code, ldr(X0, SP, 16), ldp_post(IP0, IP1, SP, FRAME));
    uint64_t veneer = hp_emit_veneer(code, next);
    const uint8_t rules[] = {CFA_ADVANCE(1), CFA_OFFSET(FRAME),
                             CFA_ADVANCE((veneer - start) / WORD_SIZE - 1), CFA_OFFSET(0)};
    if (!mid_function)
        a64_put_frame(pads->frames, hp_span(start, veneer - start + 2 * (uint64_t)WORD_SIZE), rules,
                      sizeof rules);
    return start;
}
