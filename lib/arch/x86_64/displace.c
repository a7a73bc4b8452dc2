/* Moves the instructions that a jump overwrites, so that the old function can still be entered. */
#include "arch/x86_64/opcodes.h"

#include <inttypes.h>
#include <string.h>

/* The ModRM byte of a call through a register or a RIP-relative slot. Other forms may use rsp,
 * which the pushed return address would shift. */
static size_t call_modrm_offset(const hp_instruction *call) {
    if (call->through_register)
        return call->size - 1U;
    return call->pc_relative ? call->displacement.offset - 1U : 0;
}

bool hp_can_displace(const hp_instruction *instructions, size_t count) {
    hp_range moved = {instructions[0].address, hp_next_address(&instructions[count - 1])};
    for (size_t i = 0; i < count; i++) {
        const hp_instruction *one = &instructions[i];
        bool direct =
            one->flow == HP_FLOW_CALL || one->flow == HP_FLOW_JUMP || one->flow == HP_FLOW_BRANCH;
        /* An earlier call would return into the overwritten bytes. */
        if (hp_is_call(one) && (i + 1 < count || (!direct && !call_modrm_offset(one))))
            return false;
        if (direct && one->flow != HP_FLOW_CALL && hp_contains(moved, one->target))
            return false;
        if (one->flow == HP_FLOW_BRANCH && one->relative.size != 1 && hp_condition_of(one) < 0)
            return false;
        if (one->pc_relative && one->displacement.size != 4)
            return false;
    }
    return true;
}

/* A displaced call pushes its original return address and jumps. So the callee returns into the old
 * function, where unwinders, exception tables and thunks expect it. */
static void emit_return_address(hp_buffer *code, uint64_t address) {
    EMIT(code, 0x68); /* push the low half, then store the high one */
    hp_put_integer(code, address, 4);
    EMIT(code, 0xc7, 0x44, 0x24, 0x04);
    hp_put_integer(code, address >> 32, 4);
}

static void emit_branch(hp_buffer *code, const hp_instruction *branch) {
    int condition = hp_condition_of(branch);
    if (condition >= 0)
        EMIT(code, (uint8_t)(OP_SHORT_BRANCH | condition));
    else
        hp_put(code, branch->bytes, branch->relative.offset);
    EMIT(code, HP_SHORT_JUMP_SIZE, OP_SHORT_JUMP, HP_VENEER_SIZE);
    hp_emit_veneer(code, branch->target);
}

static hp_error *emit_copy(hp_buffer *code, const hp_instruction *original) {
    hp_instruction moved = *original;
    moved.address = hp_here(code);
    uint8_t bytes[HP_SITE_MAX];
    memcpy(bytes, moved.bytes, sizeof bytes);
    if (moved.pc_relative && !hp_encode_target(&moved, original->target, bytes))
        return hp_refuse("no free memory lies within reach of what `%s` at %#" PRIx64 " refers to",
                         original->text, original->address);
    if (moved.flow == HP_FLOW_INDIRECT_CALL)
        bytes[call_modrm_offset(&moved)] ^= 0x30; /* call becomes jmp */
    hp_put(code, bytes, moved.size);
    return NULL;
}

hp_error *hp_emit_displaced(hp_buffer *code, const hp_instruction *landing_pad,
                            const hp_instruction *instructions, size_t count, uint64_t *address) {
    uint64_t start = hp_here(code);
    (void)landing_pad;
    for (const hp_instruction *one = instructions; one < instructions + count; one++) {
        if (hp_is_call(one))
            emit_return_address(code, hp_next_address(one));
        if (one->flow == HP_FLOW_CALL || one->flow == HP_FLOW_JUMP)
            hp_emit_veneer(code, one->target);
        else if (one->flow == HP_FLOW_BRANCH)
            emit_branch(code, one);
        else
            HP_TRY(emit_copy(code, one));
    }
    hp_emit_veneer(code, hp_next_address(&instructions[count - 1]));
    *address = start;
    return NULL;
}

/* No landing pad signs anything. */
uint64_t hp_emit_unsigning(hp_buffer *code, const hp_instruction *landing_pad) {
    (void)landing_pad;
    return hp_here(code);
}
