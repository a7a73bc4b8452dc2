/* The thunk for callers that keep values in scratch registers across a call.
 *
 * Saving registers puts a frame between the caller and the function, so the stack arguments have to
 * be copied below it. Their size is unknown, but the caller's frame bounds it; the return address
 * tells which caller this is. */
#include "arch/x86_64/opcodes.h"

enum {
    RAX = 0,
    RCX = 1,
    RSI = 6,
    RDI = 7,
    /* Below the frame pointer: rax, general registers, vectors. */
    SAVED_RAX = -8,
    GENERAL_AREA = SAVED_RAX - 16 * 8,
    VECTOR_AREA = GENERAL_AREA - 16 * 32,
    REALIGNED_ARGUMENTS = 64, /* bytes */
    JB = 2,
    JNE = 5,
};

typedef enum {
    SAVE,
    RESTORE
} direction;

static void emit_frame_operand(hp_buffer *code, unsigned reg, int offset) {
    EMIT(code, (uint8_t)(0x85 | (reg & 7) << 3));
    hp_put_integer(code, (uint64_t)offset, 4);
}

static void move_general(hp_buffer *code, unsigned reg, direction way) {
    EMIT(code, reg < 8 ? 0x48 : 0x4c, way == SAVE ? 0x89 : 0x8b);
    emit_frame_operand(code, reg, reg == RAX ? SAVED_RAX : GENERAL_AREA + (int)reg * 8);
}

static void move_vector(hp_buffer *code, unsigned reg, size_t size, direction way) {
    if (size > 16)
        EMIT(code, 0xc5, reg < 8 ? 0xfc : 0x7c); /* vmovups ymm */
    else
        EMIT(code, reg < 8 ? 0x40 : 0x44, OP_ESCAPE); /* movups */
    EMIT(code, way == SAVE ? 0x11 : 0x10);
    emit_frame_operand(code, reg, VECTOR_AREA + (int)reg * 32);
}

static void move_all(hp_buffer *code, hp_register_set set, size_t vector_size, direction way) {
    for (unsigned reg = 0; reg < 16; reg++) {
        if (set >> reg & 1)
            move_general(code, reg, way);
        if (set >> (16 + reg) & 1)
            move_vector(code, reg, vector_size, way);
    }
}

/* A jump whose target comes later: returns the address of its distance. */
static uint64_t emit_forward(hp_buffer *code, int condition) {
    EMIT(code, OP_ESCAPE, (uint8_t)(OP_BRANCH | condition));
    return hp_put(code, NULL, 4);
}

static void resolve_forward(hp_buffer *code, uint64_t distance_at) {
    uint64_t distance = hp_here(code) - distance_at - 4;
    hp_put_at(code, distance_at, &distance, 4);
}

static void emit_copy_size(hp_buffer *code, const hp_caller *caller) {
    if (!caller->frame_pointer) {
        EMIT(code, 0xb8); /* mov eax, size */
        hp_put_integer(code, hp_min(caller->frame_size, HP_MAX_STACK_ARGUMENTS), 4);
        return;
    }
    /* rax = the caller's rbp - (rbp + 16), at most the limit */
    EMIT(code, 0x48, 0x8b, 0x45, 0x00, 0x48, 0x29, 0xe8, 0x48, 0x83, 0xe8, 0x10, 0x48, 0x3d);
    hp_put_integer(code, HP_MAX_STACK_ARGUMENTS, 4);
    EMIT(code, OP_SHORT_BRANCH | JB, 5, 0xb8);
    hp_put_integer(code, HP_MAX_STACK_ARGUMENTS, 4);
}

/* A binary search, unrolled. It goes to `known` with the size to copy in rax, or to `unknown`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the count
static void emit_search(hp_buffer *code, const hp_caller *callers, size_t count, uint64_t known,
                        uint64_t unknown) {
    if (count == 0) {
        EMIT(code, OP_JUMP);
        hp_emit_distance(code, unknown);
        return;
    }
    size_t middle = count / 2;
    EMIT(code, 0x48, 0xb8); /* mov rax, return address; cmp [rbp + 8], rax */
    hp_put_integer(code, callers[middle].return_address, 8);
    EMIT(code, 0x48, 0x39, 0x45, 0x08);
    uint64_t lower = emit_forward(code, JB);
    uint64_t higher = emit_forward(code, JNE);
    emit_copy_size(code, &callers[middle]);
    EMIT(code, OP_JUMP);
    hp_emit_distance(code, known);
    resolve_forward(code, lower);
    emit_search(code, callers, middle, known, unknown);
    resolve_forward(code, higher);
    emit_search(code, callers + middle + 1, count - middle - 1, known, unknown);
}

static void emit_call_with_copy(hp_buffer *code, const hp_preservation *preservation,
                                uint64_t veneer) {
    const hp_register_set used = 1U << RCX | 1U << RSI | 1U << RDI;
    EMIT(code, 0x48, 0x81, 0xec); /* sub rsp, the save area */
    hp_put_integer(code, (uint64_t)-VECTOR_AREA, 4);
    move_all(code, (preservation->registers | used) & ~(UINT64_C(1) << RAX),
             preservation->vector_size, SAVE);
    /* The copy keeps the arguments' alignment up to 64, and raises one below 16 to 16:
     * rcx = rax; rsi = rbp + 16; rsp = (rsp - rax - 64) & -64; rsp += rsi & 48; rdi = rsp */
    EMIT(code, 0x48, 0x89, 0xc1, 0x48, 0x8d, 0x75, 0x10, 0x48, 0x83, 0xc0, 0x40, 0x48, 0x29, 0xc4);
    EMIT(code, 0x48, 0x83, 0xe4, 0xc0, 0x89, 0xf0, 0x83, 0xe0, 0x30, 0x48, 0x01, 0xc4);
    EMIT(code, 0x48, 0x89, 0xe7, 0xf3, 0xa4); /* rep movsb */
    move_all(code, used | 1U << RAX, 0, RESTORE);
    EMIT(code, OP_CALL);
    hp_emit_distance(code, veneer);
    move_all(code, preservation->registers, preservation->vector_size, RESTORE);
}

uint64_t hp_emit_preserving_call(hp_pads *pads, const hp_preservation *preservation,
                                 uint64_t function) {
    /* Unwind rules: `framed` puts the frame at rbp + 16, with rbp saved in it. `prologue` reaches
     * that state through the push and the mov at the thunk's entry. */
    static const uint8_t framed[] = {0x0c, 6, 16, 0x86, 2};
    static const uint8_t prologue[] = {0x41, 0x0e, 16, 0x86, 2, 0x43, 0x0d, 6};
    hp_buffer *code = pads->code;

    uint64_t unknown = hp_here(code);
    move_general(code, RAX, RESTORE);
    EMIT(code, 0xc9); /* leave */
    uint64_t veneer = hp_emit_veneer(code, function);
    hp_emit_frame(pads->frames, (hp_range){unknown, veneer}, framed, sizeof framed);
    hp_emit_frame(pads->frames, (hp_range){veneer, hp_here(code)}, NULL, 0);

    uint64_t known = hp_here(code);
    emit_call_with_copy(code, preservation, veneer);
    EMIT(code, 0xc9);
    uint64_t done = hp_emit_return(code);
    hp_emit_frame(pads->frames, (hp_range){known, done}, framed, sizeof framed);
    hp_emit_frame(pads->frames, hp_span(done, 1), NULL, 0);

    uint64_t entry = EMIT(code, 0x55, 0x48, 0x89, 0xe5, 0x50); /* push rbp; rbp = rsp; push rax */
    if (preservation->realigns) {
        EMIT(code, 0xb8, REALIGNED_ARGUMENTS, 0, 0, 0, 0x40, 0xf6, 0xc5,
             0x0f); /* mov eax; test bpl, 15 */
        EMIT(code, OP_ESCAPE, OP_BRANCH | JNE);
        hp_emit_distance(code, known);
    }
    emit_search(code, preservation->callers.items, preservation->callers.count, known, unknown);
    hp_emit_frame(pads->frames, (hp_range){entry, hp_here(code)}, prologue, sizeof prologue);
    return entry;
}
