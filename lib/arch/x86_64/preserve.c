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
    /* Up to this size, a loop has finished before `rep movsb` has started. */
    MAX_SHORT_COPY = 128,
    JB = 2,
    JAE = 3,
    JNE = 5,
    JA = 7,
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

static void emit_backward(hp_buffer *code, int condition, uint64_t target) {
    EMIT(code, OP_ESCAPE, (uint8_t)(OP_BRANCH | condition));
    hp_emit_distance(code, target);
}

/* Leaves a multiple of 8 in rax. */
static void emit_copy_size(hp_buffer *code, const hp_caller *caller) {
    if (!caller->frame_pointer) {
        EMIT(code, 0xb8); /* mov eax, size */
        hp_put_integer(code, hp_min(hp_align_up(caller->frame_size, 8), HP_MAX_STACK_ARGUMENTS), 4);
        return;
    }
    /* rax = (the caller's rbp - (rbp + 16) + 7) & -8, at most the limit */
    EMIT(code, 0x48, 0x8b, 0x45, 0x00, 0x48, 0x29, 0xe8, 0x48, 0x83, 0xe8, 0x09);
    EMIT(code, 0x48, 0x83, 0xe0, 0xf8, 0x48, 0x3d);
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

/* Both copies move rax bytes from rbp + 16 to rsp, and change only rax and rcx. This one ends in a
 * forward jump, which it returns. */
static uint64_t emit_long_copy(hp_buffer *code) {
    const hp_register_set pointers = 1U << RSI | 1U << RDI;
    move_all(code, pointers, 0, SAVE);
    /* rcx = rax; rsi = rbp + 16; rdi = rsp; rep movsb */
    EMIT(code, 0x89, 0xc1, 0x48, 0x8d, 0x75, 0x10, 0x48, 0x89, 0xe7, 0xf3, 0xa4);
    move_all(code, pointers, 0, RESTORE);
    EMIT(code, OP_JUMP);
    return hp_put(code, NULL, 4);
}

static void emit_short_copy(hp_buffer *code) {
    EMIT(code, 0x83, 0xe8, 0x08); /* sub eax, 8 */
    uint64_t is_empty = emit_forward(code, JB);
    /* rcx = [rbp + 16 + rax]; [rsp + rax] = rcx; sub eax, 8 */
    uint64_t next_word =
        EMIT(code, 0x48, 0x8b, 0x4c, 0x05, 0x10, 0x48, 0x89, 0x0c, 0x04, 0x83, 0xe8, 0x08);
    emit_backward(code, JAE, next_word);
    resolve_forward(code, is_empty);
}

/* Returns where to enter it, with the size to copy in rax. */
static uint64_t emit_call_with_copy(hp_buffer *code, const hp_preservation *preservation,
                                    uint64_t function) {
    hp_register_set kept = preservation->registers;
    uint64_t long_copy = hp_here(code);
    uint64_t copied = emit_long_copy(code);

    uint64_t entry = EMIT(code, 0x48, 0x81, 0xec); /* sub rsp, the save area */
    hp_put_integer(code, (uint64_t)(kept & HP_VECTOR_SCRATCH ? -VECTOR_AREA : -GENERAL_AREA), 4);
    move_all(code, (kept | 1U << RCX) & ~(UINT64_C(1) << RAX), preservation->vector_size, SAVE);
    /* The copy keeps the arguments' alignment up to 64, and raises one below 16 to 16:
     * rsp = (rsp - (rax + 64)) & -64; rsp += (rbp + 16) & 48 */
    EMIT(code, 0x8d, 0x48, 0x40, 0x48, 0x29, 0xcc, 0x48, 0x83, 0xe4, 0xc0);
    EMIT(code, 0x8d, 0x4d, 0x10, 0x83, 0xe1, 0x30, 0x48, 0x01, 0xcc);
    EMIT(code, 0x3d); /* cmp eax, limit */
    hp_put_integer(code, MAX_SHORT_COPY, 4);
    emit_backward(code, JA, long_copy);
    emit_short_copy(code);
    resolve_forward(code, copied);

    move_all(code, 1U << RAX | 1U << RCX, 0, RESTORE);
    EMIT(code, OP_CALL);
    hp_emit_distance(code, function);
    move_all(code, kept, preservation->vector_size, RESTORE);
    return entry;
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

    uint64_t body = hp_here(code);
    bool is_near = hp_contains(hp_reach(body), function);
    uint64_t known = emit_call_with_copy(code, preservation, is_near ? function : veneer);
    EMIT(code, 0xc9);
    uint64_t done = hp_emit_return(code);
    hp_emit_frame(pads->frames, (hp_range){body, done}, framed, sizeof framed);
    hp_emit_frame(pads->frames, hp_span(done, 1), NULL, 0);

    uint64_t entry = EMIT(code, 0x55, 0x48, 0x89, 0xe5, 0x50); /* push rbp; rbp = rsp; push rax */
    if (preservation->realigns) {
        EMIT(code, 0xb8, REALIGNED_ARGUMENTS, 0, 0, 0, 0x40, 0xf6, 0xc5,
             0x0f); /* mov eax; test bpl, 15 */
        emit_backward(code, JNE, known);
    }
    emit_search(code, preservation->callers.items, preservation->callers.count, known, unknown);
    hp_emit_frame(pads->frames, (hp_range){entry, hp_here(code)}, prologue, sizeof prologue);
    return entry;
}
