/* Moves the instruction that a jump overwrites, so that the old function can still be entered. */
#include "arch/aarch64/classify.h"

#include <inttypes.h>

bool hp_can_displace(const hp_instruction *instructions, size_t count) {
    a64 word = word_at(instructions->bytes);
    a64_facts facts = a64_classify(word);
    bool is_exclusive = (word & 0x3f800000) == 0x08000000;
    bool is_prefetch = facts.form == FORM_LITERAL && bits(word, 30, 2) == 3;
    bool calls_through_link = facts.flow == HP_FLOW_INDIRECT_CALL && source_of(word) == LR;
    /* pacm makes the next instruction sign with its own address. */
    return count == 1 && word != PACM && !is_exclusive && !is_prefetch && !calls_through_link &&
           !(is_branch(&facts) && facts.value == 0 && facts.flow != HP_FLOW_CALL);
}

/* At an entry x16 is free. */
static void emit_literal_load(hp_buffer *code, a64 word, uint64_t address) {
    static const a64 loads[2][3] = {{0xb9400000, 0xf9400000, 0xb9800000},
                                    {0xbd400000, 0xfd400000, 0x3dc00000}};
    a64_put_constant(code, IP0, address);
    PUT(code, loads[bits(word, 26, 1)][bits(word, 30, 2) % 3] | IP0 << 5 | destination_of(word));
}

static void emit_copy(hp_buffer *code, const hp_instruction *one) {
    const a64 links = UINT32_C(1) << 21;
    a64 word = word_at(one->bytes);
    a64_facts facts = a64_classify(word);
    uint64_t target = target_of(&facts, one->address);
    /* The callee returns into the old function, where unwinders and thunks expect it. */
    if (hp_is_call(one))
        a64_put_constant(code, LR, hp_next_address(one));
    if (facts.flow == HP_FLOW_BRANCH) {
        a64_put_aimed(code, word, hp_here(code) + 2 * (uint64_t)WORD_SIZE);
        a64_forward not_taken = a64_put_forward(code, b());
        hp_emit_veneer(code, target);
        a64_arrive(code, not_taken);
    } else if (is_branch(&facts)) {
        hp_emit_veneer(code, target);
    } else if (facts.form == FORM_ADR || facts.form == FORM_ADRP) {
        a64_put_constant(code, destination_of(word), target);
    } else if (facts.form == FORM_LITERAL) {
        emit_literal_load(code, word, target);
    } else {
        PUT(code, hp_is_call(one) ? word & ~links : word);
    }
}

hp_error *hp_emit_displaced(hp_buffer *code, const hp_instruction *landing_pad,
                            const hp_instruction *instructions, size_t count, uint64_t *address) {
    HP_ASSERT(count == 1);
    *address = hp_here(code);
    if (landing_pad->signs_return)
        PUT(code, word_at(landing_pad->bytes));
    emit_copy(code, instructions);
    /* The copy lies near its site. A direct branch needs no register, and no landing pad. */
    a64_put_aimed(code, b(), hp_next_address(instructions));
    return NULL;
}

uint64_t hp_emit_unsigning(hp_buffer *code, const hp_instruction *landing_pad) {
    return PUT(code, word_at(landing_pad->bytes) | AUTHENTICATES);
}
