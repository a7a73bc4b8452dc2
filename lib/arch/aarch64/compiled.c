#include "arch/compiled.h"

#include "arch/aarch64/classify.h"

bool hp_differ_in_addresses_only(const hp_instruction *first, const hp_instruction *second,
                                 hp_operand_pairs *operands) {
    a64 words[] = {word_at(first->bytes), word_at(second->bytes)};
    a64_facts facts[] = {a64_classify(words[0]), a64_classify(words[1])};
    operands->count = 0;
    if (a64_aim(&words[0], 0, 0) && a64_aim(&words[1], 0, 0))
        operands->items[operands->count++] = (hp_operand_pair){
            target_of(&facts[0], first->address), target_of(&facts[1], second->address), true};
    return words[0] == words[1];
}

bool hp_relocation_for_operand(const hp_instruction *instruction, hp_detour *relocation) {
    *relocation = (hp_detour){instruction->address, .type = R_AARCH64_ADR_PREL_LO21};
    return a64_classify(word_at(instruction->bytes)).form == FORM_ADR;
}

/* An adrp, a call of a missing weak function and most of a TLS descriptor's call can be no-ops. */
hp_relaxation hp_relaxation_of(uint32_t relocation_type) {
    return relocation_type == R_AARCH64_CONDBR19 || relocation_type == R_AARCH64_TSTBR14
               ? HP_RELAXES_ALONE
               : HP_RELAXES_TO_ANYTHING;
}

/* The fixes for the errata 843419 and 835769 of the Cortex-A53 move an access or a multiply-add. */
bool hp_is_moved_instruction(const uint8_t *bytes, size_t size, uint64_t address, uint64_t next) {
    a64 back = b();
    if (size < 2 * (size_t)WORD_SIZE || !a64_aim(&back, address + WORD_SIZE, next))
        return false;
    a64 word = word_at(bytes);
    return word_at(bytes + WORD_SIZE) == back &&
           (a64_classify(word).has_base || bits(word, 24, 8) == 0x9b);
}

const char *const *hp_flags_for_separate_atoms(bool is_clang) {
    static const char *const for_gcc[] = {"-fno-section-anchors", "-fno-ipa-ra", NULL};
    static const char *const for_clang[] = {"-mno-global-merge", "-mno-outline", NULL};
    return is_clang ? for_clang : for_gcc;
}

bool hp_dwarf_locates_thread_locals(void) {
    return false;
}
