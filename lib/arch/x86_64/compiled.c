#include "arch/compiled.h"

#include <string.h>

enum {
    SMALLEST_ADDRESS = 4 /* in bytes, unless it is relative */
};

bool hp_differ_in_addresses_only(const hp_instruction *first, const hp_instruction *second,
                                 hp_operand_pairs *operands) {
    const hp_field *fields[] = {&first->relative, &first->displacement, &first->immediate};
    uint8_t masked[sizeof second->bytes];
    operands->count = 0;
    if (first->size != second->size)
        return false;
    memcpy(masked, second->bytes, sizeof masked);
    for (size_t i = 0; i < HP_COUNT(fields); i++) {
        const hp_field *field = fields[i];
        bool is_relative =
            field == &first->relative || (field == &first->displacement && first->pc_relative);
        if (field->size < (is_relative ? 1 : SMALLEST_ADDRESS))
            continue;
        hp_operand_pair *pair = &operands->items[operands->count++];
        *pair = (hp_operand_pair){first->target, second->target, is_relative};
        if (!is_relative) {
            pair->first = (uint64_t)hp_load_signed(first->bytes + field->offset, field->size);
            pair->second = (uint64_t)hp_load_signed(second->bytes + field->offset, field->size);
        }
        memcpy(masked + field->offset, first->bytes + field->offset, field->size);
    }
    return memcmp(first->bytes, masked, first->size) == 0;
}

bool hp_relocation_for_operand(const hp_instruction *instruction, hp_detour *relocation) {
    const hp_field *field = &instruction->displacement;
    if (!instruction->pc_relative || field->size != SMALLEST_ADDRESS)
        return false;
    *relocation = (hp_detour){instruction->address + field->offset, R_X86_64_PC32,
                              .addend = (int64_t)field->offset - instruction->size};
    return true;
}

hp_relaxation hp_relaxation_of(uint32_t relocation_type) {
    switch (relocation_type) {
    case R_X86_64_TLSGD:
    case R_X86_64_TLSLD:
        return HP_RELAXES_WITH_NEXT;
    case R_X86_64_TLSDESC_CALL:
        return HP_RELAXES_TO_NOP;
    default:
        return HP_RELAXES_ALONE;
    }
}

bool hp_is_moved_instruction(const uint8_t *bytes, size_t size, uint64_t address, uint64_t next) {
    (void)bytes, (void)size, (void)address, (void)next;
    return false;
}

const char *const *hp_flags_for_separate_atoms(bool is_clang) {
    static const char *const none[] = {NULL};
    (void)is_clang;
    return none;
}

bool hp_dwarf_locates_thread_locals(void) {
    return true;
}
