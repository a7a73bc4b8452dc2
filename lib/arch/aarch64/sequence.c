/* While another core may be running an instruction, it may be replaced only if both it and the new
 * one are among a few. See "Concurrent modification and execution of instructions" in the Arm
 * Architecture Reference Manual (DDI 0487, B2.2.5). Later issues of the manual add the conditional
 * branches, but older cores make no such promise. So there is no spinlock jump: the instruction
 * that it would be written over is the trouble. */
#include "arch/sequence.h"

#include "arch/aarch64/classify.h"

static bool may_be_exchanged(const uint8_t *bytes) {
    const a64 brk = 0xd4200000;
    a64 word = word_at(bytes);
    return a64_classify(word).form == FORM_BRANCH26 || word == NOP || word == ISB || word == SVC ||
           with_bits(word, 5, 16, 0) == brk;
}

hp_sequence hp_sequence_for(const hp_write *write) {
    hp_range changed = hp_changed_bytes(write);
    if (!write->is_code || !hp_size(changed))
        return hp_is_in_one_word(changed) ? HP_ATOMIC_WORD : HP_STOPPED_WRITE;
    return write->size == WORD_SIZE && may_be_exchanged(write->before) &&
                   may_be_exchanged(write->after)
               ? HP_ATOMIC_WORD
               : HP_STOPPED_WRITE;
}

hp_sequence hp_sequence_for_field(const hp_write *site, hp_range field) {
    if (!site->is_code)
        return hp_is_in_one_word(field) ? HP_ATOMIC_WORD : HP_STOPPED_WRITE;
    return site->size == WORD_SIZE && may_be_exchanged(site->before) ? HP_ATOMIC_WORD
                                                                     : HP_STOPPED_WRITE;
}

size_t hp_plan_stores(const hp_write *write, hp_store stores[HP_MAX_STORES]) {
    if (hp_sequence_for(write) != HP_ATOMIC_WORD)
        return 0;
    stores[0] = hp_atomic_store(write);
    return 1;
}

bool hp_is_self_jump(const uint8_t *bytes, size_t size) {
    (void)bytes, (void)size;
    return false;
}
