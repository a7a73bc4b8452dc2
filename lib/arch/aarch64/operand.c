#include "arch/operand.h"

#include "arch/aarch64/classify.h"

bool hp_field_is_destination(const uint8_t *code, uint64_t offset) {
    a64_facts facts = a64_classify(word_at(code + offset));
    return is_branch(&facts);
}

/* A distance counts from its own instruction, which is also where its relocation lies. */
int64_t hp_field_bias(const hp_instruction *instruction, uint64_t offset) {
    (void)instruction, (void)offset;
    return 0;
}

hp_detour hp_put_unlinked_jump(hp_buffer *code) {
    return (hp_detour){PUT(code, b()), R_AARCH64_JUMP26, 0};
}

bool hp_detour_through_got(hp_buffer *code, const hp_instruction *instruction, uint64_t offset,
                           int64_t addend, hp_detour *detour) {
    (void)code, (void)instruction, (void)offset, (void)addend, (void)detour;
    return false;
}
