/* The pad that counts calls. */
#include "arch/x86_64/opcodes.h"
#include "arch/x86_64/processor.h"

/* Leaves the number of the counter's word in rax. Linux keeps the processor's number in the low 12
 * bits of what rdpid reads. Without that, a Fibonacci hash of the stack's page stands in. */
static void emit_choice(hp_buffer *code, uint8_t order) {
    if (hp_has_rdpid()) {
        EMIT(code, 0xf3, 0x0f, 0xc7, 0xf8, 0x25); /* rdpid rax; and eax, mask */
        hp_put_integer(code, (UINT64_C(1) << order) - 1, 4);
        return;
    }
    EMIT(code, 0x48, 0x89, 0xe0, 0x48, 0xc1, 0xe8, 12); /* mov rax, rsp; shr rax, 12 */
    EMIT(code, 0x69, 0xc0, 0xb9, 0x79, 0x37, 0x9e);     /* imul eax, eax, 2^32 / phi */
    EMIT(code, 0xc1, 0xe8, (uint8_t)(32 - order));      /* shr eax */
}

/* A thread can move to another processor at any instruction, so the addition is still locked. */
static void emit_addition(hp_buffer *code, hp_counter counter) {
    emit_choice(code, counter.order);
    EMIT(code, 0x69, 0xc0); /* imul eax, eax, stride */
    hp_put_integer(code, counter.stride, 4);
    EMIT(code, 0x48, 0x8d, 0x0d); /* lea rcx, [rip + first] */
    hp_emit_distance(code, counter.first);
    EMIT(code, 0xf0, 0x48, 0xff, 0x04, 0x01); /* lock inc qword [rcx + rax] */
}

/* popf would take longer than all the rest. */
static uint64_t emit_inner_counting(hp_buffer *code, hp_counter counter, uint64_t next) {
    uint64_t start = EMIT(code, 0x48, 0x8d, 0x64, 0x24, 0x80); /* rsp -= 128 */
    EMIT(code, 0x50, 0x51, 0x9f, 0x0f, 0x90, 0xc0, 0x50); /* push rax, rcx; lahf; seto al; push */
    emit_addition(code, counter);
    EMIT(code, 0x58, 0x04, 0x7f, 0x9e, 0x59, 0x58); /* pop; add al, 127; sahf; pop rcx, rax */
    EMIT(code, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0);
    hp_emit_veneer(code, next);
    return start;
}

uint64_t hp_emit_counting(hp_pads *pads, hp_counter counter, bool mid_function, uint64_t next) {
    hp_buffer *code = pads->code;
    if (mid_function)
        return emit_inner_counting(code, counter, next);
    uint64_t start = EMIT(code, 0x50, 0x51); /* push rax; push rcx */
    emit_addition(code, counter);
    uint8_t between = (uint8_t)(EMIT(code, 0x59, 0x58) - start - 1); /* pop rcx; pop rax */
    hp_emit_veneer(code, next);
    /* After each push and pop: how far the code has advanced, and how far the frame is from rsp. */
    const uint8_t rules[] = {0x41,           0x0e, 16, 0x41, 0x0e, 24,
                             0x40 | between, 0x0e, 16, 0x41, 0x0e, 8};
    hp_emit_frame(pads->frames, (hp_range){start, hp_here(code)}, rules, sizeof rules);
    return start;
}
