/* The thunk for callers that keep values in scratch registers across a call.
 *
 * Saving registers puts a frame between the caller and the function, so the stack arguments have to
 * be copied below it. Their size is unknown, but the caller's frame bounds it; the return address
 * tells which caller this is. */
#include "arch/aarch64/saving.h"

/* Leaves a multiple of 16 in x17. Outgoing arguments lie below the caller's frame record. */
static void emit_copy_size(hp_buffer *code, const hp_caller *caller) {
    const a64 round_down = 0x927cee31; /* and x17, x17, #-16 */
    if (!caller->frame_pointer) {
        PUT(code, movz(IP1, (unsigned)hp_min(hp_align_up(caller->frame_size, HP_STACK_ALIGNMENT),
                                             HP_MAX_STACK_ARGUMENTS)));
        return;
    }
    PUT(code, add_imm(IP0, SP, 0), sub(IP1, FP, IP0), add_imm(IP1, IP1, 15), round_down,
        movz(IP0, HP_MAX_STACK_ARGUMENTS), cmp(IP1, IP0), csel(IP1, IP1, IP0, LO));
}

/* A conditional branch would not reach far enough in a long search. */
static a64_forward emit_unless(hp_buffer *code, a64_condition condition) {
    a64_put_aimed(code, b_if(condition), hp_here(code) + 2 * (uint64_t)WORD_SIZE);
    return a64_put_forward(code, b());
}

/* A binary search, unrolled. It goes to `known` with the size to copy in x17, or to `unknown`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the count
static void emit_search(hp_buffer *code, const hp_caller *callers, size_t count, uint64_t known,
                        uint64_t unknown) {
    if (count == 0) {
        a64_put_aimed(code, b(), unknown);
        return;
    }
    size_t middle = count / 2;
    a64_put_constant(code, IP0, callers[middle].return_address);
    PUT(code, cmp(LR, IP0));
    a64_forward lower = emit_unless(code, HS);
    a64_forward higher = emit_unless(code, EQ);
    emit_copy_size(code, &callers[middle]);
    a64_put_aimed(code, b(), known);
    a64_arrive(code, lower);
    emit_search(code, callers, middle, known, unknown);
    a64_arrive(code, higher);
    emit_search(code, callers + middle + 1, count - middle - 1, known, unknown);
}

static void emit_call_with_copy(hp_pads *pads, hp_register_set kept, uint64_t function) {
    const a64_saved saved = {(uint32_t)(kept & HP_GENERAL_SCRATCH),
                             .vectors = (uint32_t)(kept >> 32)};
    hp_buffer *code = pads->code;
    uint64_t body = a64_put_prologue(pads);
    a64_put_save(code, saved);
    PUT(code, sub(SP, SP, IP1));
    uint64_t next_word = PUT(code, subs_imm(IP1, IP1, 8));
    a64_forward copied = a64_put_forward(code, b_if(LO));
    PUT(code, add_imm(IP0, FP, 16), ldr_indexed(IP0, IP0, IP1), str_indexed(IP0, SP, IP1));
    a64_put_aimed(code, b(), next_word);
    a64_arrive(code, copied);
    a64_put_aimed(code, bl(), function);
    PUT(code, sub_imm(SP, FP, a64_save_size(saved)));
    a64_put_restore(code, saved);
    a64_put_epilogue(pads, body);
}

/* The processor keeps sp aligned, so `realigns` asks for nothing. */
uint64_t hp_emit_preserving_call(hp_pads *pads, const hp_preservation *preservation,
                                 uint64_t function) {
    hp_buffer *code = pads->code;
    uint64_t veneer = hp_emit_veneer(code, function);
    a64_put_frame(pads->frames, hp_span(veneer, 2 * (uint64_t)WORD_SIZE), NULL, 0);
    uint64_t known = hp_here(code);
    emit_call_with_copy(pads, preservation->registers,
                        hp_contains(hp_reach(known), function) ? function : veneer);
    uint64_t done = hp_emit_return(code);
    uint64_t entry = hp_here(code);
    emit_search(code, preservation->callers.items, preservation->callers.count, known, veneer);
    a64_put_frame(pads->frames, (hp_range){done, hp_here(code)}, NULL, 0);
    return entry;
}
