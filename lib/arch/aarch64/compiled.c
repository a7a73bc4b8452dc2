#include "arch/compiled.h"

#include "arch/aarch64/classify.h"

bool hp_differ_in_addresses_only(const hp_instruction *first, const hp_instruction *second,
                                 hp_operand_pairs *operands) {
    a64 word = word_at(first->bytes);
    bool has_target = first->relative.size || first->pc_relative;
    operands->count = has_target;
    operands->items[0] = (hp_operand_pair){first->target, second->target, true};
    return (!has_target || a64_aim(&word, second->address, second->target)) &&
           word == word_at(second->bytes);
}

bool hp_relocation_for_operand(const hp_instruction *instruction, hp_detour *relocation) {
    a64_form form = a64_classify(word_at(instruction->bytes)).form;
    *relocation =
        (hp_detour){instruction->address,
                    form == FORM_ADR ? R_AARCH64_ADR_PREL_LO21 : R_AARCH64_LD_PREL_LO19, 0};
    return form == FORM_ADR || form == FORM_LITERAL;
}

hp_relaxation hp_relaxation_of(uint32_t relocation_type) {
    (void)relocation_type;
    return HP_RELAXES_ALONE;
}
