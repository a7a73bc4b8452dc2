/* Gates, veneers and the other fixed pads. Between functions they may change x16 and x17.
 *
 * A patch's memory has no branch protection, so any branch may land there. In a protected page
 * `br` must land on a bti, but `ret` may land anywhere. */
#include "arch/aarch64/saving.h"
#include "arch/aarch64/syscalls.h"
#include "arch/convention.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>

#define PARKING_NS 100000000U
#define ALL_BUT_SAVED_BY_CALLEE UINT32_C(0x7ffff)

/* A veneer is 8 bytes of code, then its target. */
static void encode_veneer(uint64_t address, uint64_t target, a64 transfer,
                          uint8_t bytes[HP_VENEER_SIZE]) {
    set_word(bytes, with_bits(ldr_literal(IP0), 5, 19, 2));
    set_word(bytes + WORD_SIZE, transfer);
    memcpy(bytes + HP_VENEER_SIZE - sizeof target, &target, sizeof target);
    (void)hp_encode_jump(address, target, bytes); /* direct where it reaches */
}

static uint64_t emit_veneer(hp_buffer *code, uint64_t target, a64 transfer) {
    uint8_t bytes[HP_VENEER_SIZE];
    encode_veneer(hp_here(code), target, transfer, bytes);
    return hp_put(code, bytes, sizeof bytes);
}

uint64_t hp_emit_veneer(hp_buffer *code, uint64_t target) {
    return emit_veneer(code, target, ret(IP0));
}

uint64_t hp_emit_quick_veneer(hp_buffer *code, uint64_t target) {
    return emit_veneer(code, target, br(IP0));
}

uint64_t hp_veneer_target(const uint8_t *bytes, size_t size, uint64_t address) {
    uint8_t expected[HP_VENEER_SIZE];
    if (size < sizeof expected)
        return 0;
    uint64_t target = hp_load(bytes + sizeof expected - sizeof target, sizeof target);
    encode_veneer(address, target, word_at(bytes + WORD_SIZE) == br(IP0) ? br(IP0) : ret(IP0),
                  expected);
    return memcmp(bytes, expected, sizeof expected) == 0 ? target : 0;
}

uint64_t hp_emit_jump_through(hp_buffer *code, uint64_t slot) {
    uint64_t start = a64_put_load(code, IP0, slot);
    PUT(code, br(IP0));
    return start;
}

uint64_t hp_emit_return(hp_buffer *code) {
    return PUT(code, RET);
}

uint64_t hp_emit_return_constant(hp_buffer *code, int64_t value) {
    uint64_t start = a64_put_constant(code, X0, (uint64_t)value);
    hp_emit_return(code);
    return start;
}

uint64_t hp_emit_trap(hp_buffer *code) {
    return PUT(code, UDF);
}

/* The form of a lent return is the size of the frame that it pops, and these. */
enum {
    FORM_KEY_A = 1,
    FORM_KEY_B = 2,
    FORM_FRAME = 0x1f0
};

/* ldp x29, x30, [sp], #size; [autiasp;] ret */
uint32_t hp_lendable_return(const hp_instruction *first, size_t rest) {
    a64 load = word_at(first->bytes);
    a64 second = rest ? word_at(first[1].bytes) : UDF;
    uint32_t size = bits(load, 15, 7) * 8;
    if (!size || size & ~(uint32_t)FORM_FRAME || load != ldp_post(FP, LR, SP, (int)size))
        return 0;
    if (second == RET)
        return size;
    if (rest < 2 || word_at(first[2].bytes) != RET)
        return 0;
    return second == (PACIASP | AUTHENTICATES)   ? size | FORM_KEY_A
           : second == (PACIBSP | AUTHENTICATES) ? size | FORM_KEY_B
                                                 : 0;
}

bool hp_lent_return_unwinds(uint32_t form, hp_frame_origin frame, int64_t frame_pointer_at) {
    return frame.offset == (form & FORM_FRAME) && frame_pointer_at == -frame.offset;
}

/* It builds the frame that the lent code takes down. */
uint64_t hp_emit_call_from(hp_pads *pads, uint64_t function, uint64_t lent, uint32_t form) {
    hp_buffer *code = pads->code;
    uint64_t start = PUT(code, form & FORM_KEY_A ? PACIASP : form & FORM_KEY_B ? PACIBSP : NOP);
    PUT(code, stp_pre(FP, LR, SP, -(int)(form & FORM_FRAME)), add_imm(FP, SP, 0));
    a64_put_constant(code, LR, lent);
    hp_emit_veneer(code, function);
    return start;
}

/* A system call discards what only SVE has, so that is saved around it. */
static void emit_sleep(hp_pads *pads, uint64_t hold, uint64_t timeout, bool has_small_stacks) {
    const uint32_t used = 1U << X0 | 1U << X1 | 1U << X2 | 1U << X3 | 1U << X8;
    const a64_saved saved = {used, .is_scalable = a64_has_sve() && !has_small_stacks};
    static const uint8_t spared[] = {CFA_OFFSET(SPARED_STACK)};
    static const uint8_t pushed[] = {CFA_OFFSET(16 + SPARED_STACK), CFA_SAVED(FP, 4)};
    static const uint8_t framed[] = {CFA_AT(FP, 16 + SPARED_STACK), CFA_SAVED(FP, 4)};
    hp_buffer *code = pads->code;
    uint64_t start =
        PUT(code, sub_imm(SP, SP, SPARED_STACK), stp_pre(FP, LR, SP, -16), add_imm(FP, SP, 0));
    uint64_t body = hp_here(code);
    a64_put_save(code, saved);
    a64_put_constant(code, X0, hold);
    a64_put_aimed(code, adr(X3), timeout);
    PUT(code, movz(X1, FUTEX_WAIT_PRIVATE), movz(X2, 1), movz(X8, A64_FUTEX), mov(IP0, X0), SVC,
        cmn_imm(X0, ETIMEDOUT));
    a64_forward woken = a64_put_forward(code, b_if(NE));
    PUT(code, str_w(ZR, IP0));
    a64_arrive(code, woken);
    a64_put_restore(code, saved);
    uint64_t popped =
        PUT(code, ldp_post(FP, LR, SP, 16), add_imm(SP, SP, SPARED_STACK)) + WORD_SIZE;
    a64_put_frame(pads->frames, hp_span(start, WORD_SIZE), NULL, 0);
    a64_put_frame(pads->frames, hp_span(start + WORD_SIZE, WORD_SIZE), spared, sizeof spared);
    a64_put_frame(pads->frames, hp_span(body - WORD_SIZE, WORD_SIZE), pushed, sizeof pushed);
    a64_put_frame(pads->frames, (hp_range){body, popped}, framed, sizeof framed);
    a64_put_frame(pads->frames, hp_span(popped, WORD_SIZE), spared, sizeof spared);
}

/* x30 still leads to the function's caller, so `park` comes back through x17. `decide` is no code:
 * it holds the address of the selector. */
hp_gatekeeper hp_emit_gatekeeper(hp_pads *pads, uint64_t hold, uint64_t selector,
                                 bool has_small_stacks) {
    hp_buffer *code = pads->code;
    hp_gatekeeper keeper;
    hp_pad_to(code, sizeof(uint64_t));
    uint64_t timeout = hp_put_integer(code, 0, 8);
    hp_put_integer(code, PARKING_NS, 8);
    keeper.park = a64_put_constant(code, IP0, hold);
    PUT(code, ldr_w(IP0, IP0), cmp_imm(IP0, 1));
    a64_forward is_open = a64_put_forward(code, b_if(NE));
    /* A system call would also end SME's streaming mode. */
    PUT(code, a64_has_sme() ? mrs(IP0, SVCR) : movz(IP0, 0));
    a64_forward is_streaming = a64_put_forward(code, tbnz(IP0, 0));
    a64_put_frame(pads->frames, (hp_range){keeper.park, hp_here(code)}, NULL, 0);
    emit_sleep(pads, hold, timeout, has_small_stacks);
    a64_arrive(code, is_open);
    a64_arrive(code, is_streaming);
    a64_put_frame(pads->frames, hp_span(PUT(code, br(IP1)), WORD_SIZE), NULL, 0);
    hp_pad_to(code, sizeof(uint64_t));
    keeper.decide = hp_put_integer(code, selector, 8);
    return keeper;
}

/* Leaves the switch in x16. The acquire orders the patch's data, and the link, behind it. */
static void emit_decision(hp_buffer *code, const hp_gatekeeper *keeper) {
    a64_put_load(code, IP0, keeper->decide);
    PUT(code, ldr(IP0, IP0, 0), ldarb(IP0, IP0));
}

/* No register is free to follow the link, so no other patch may share the site. */
static uint64_t emit_inner_gate(hp_buffer *code, const hp_gatekeeper *keeper, hp_gate_ways ways) {
    const a64 pop = ldp_post(IP0, IP1, SP, 16 + SPARED_STACK);
    uint64_t start = PUT(code, stp_pre(IP0, IP1, SP, -16 - SPARED_STACK));
    emit_decision(code, keeper);
    a64_forward is_off = a64_put_forward(code, cbz(IP0));
    PUT(code, pop);
    hp_emit_veneer(code, ways.on);
    a64_arrive(code, is_off);
    PUT(code, pop);
    a64_put_aimed(code, b(), ways.unpatched);
    return start;
}

uint64_t hp_emit_gate(hp_pads *pads, const hp_gatekeeper *keeper, bool mid_function,
                      hp_gate_ways ways) {
    hp_buffer *code = pads->code;
    if (mid_function)
        return emit_inner_gate(code, keeper, ways);
    uint64_t start = a64_put_aimed(code, adr(IP1), hp_gate_parking_spot(hp_here(code)).end);
    a64_put_aimed(code, b(), keeper->park);
    emit_decision(code, keeper);
    a64_forward is_on = a64_put_forward(code, cbnz(IP0));
    a64_put_load(code, IP0, ways.link);
    PUT(code, ret(IP0));
    a64_arrive(code, is_on);
    hp_emit_veneer(code, ways.on);
    a64_put_frame(pads->frames, (hp_range){start, hp_here(code) - sizeof(uint64_t)}, NULL, 0);
    return start;
}

hp_range hp_gate_parking_spot(uint64_t gate) {
    return hp_span(gate, 2 * (uint64_t)WORD_SIZE);
}

/* Its frame record holds `resume`, so that unwinders see an ordinary call from there. Until that is
 * built it has no unwind rules, and a stack is then scanned. */
uint64_t hp_emit_transparent_call(hp_pads *pads, uint64_t function, uint64_t resume) {
    static const uint8_t rules[] = {CFA_AT(FP, 32 + SPARED_STACK), CFA_SAVED(FP, 6),
                                    CFA_SAVED(LR, 5)};
    const a64_saved saved = {ALL_BUT_SAVED_BY_CALLEE, UINT32_MAX, true, a64_has_sve()};
    hp_buffer *code = pads->code;
    uint64_t veneer = hp_emit_veneer(code, function);
    uint64_t start = PUT(code, stp_pre(FP, LR, SP, -32 - SPARED_STACK), str(LR, SP, 16));
    a64_put_constant(code, LR, resume);
    PUT(code, str(LR, SP, 8), add_imm(FP, SP, 0));
    uint64_t body = hp_here(code);
    a64_put_save(code, saved);
    a64_put_aimed(code, bl(), veneer);
    a64_put_restore(code, saved);
    a64_put_frame(pads->frames, (hp_range){body, hp_here(code)}, rules, sizeof rules);
    PUT(code, ldr(LR, SP, 16), ldr(FP, SP, 0), add_imm(SP, SP, 32 + SPARED_STACK));
    a64_put_aimed(code, b(), resume);
    return start;
}
