#include "arch/linked.h"

#include "arch/aarch64/classify.h"

hp_error *hp_scan_code(hp_arena *arena, hp_decoder *decoder, const uint8_t *bytes, hp_range range,
                       hp_code_scan *scan) {
    (void)arena, (void)decoder, (void)bytes, (void)range, (void)scan;
    return hp_refuse("the references in linked " HP_MACHINE_NAME " code cannot be recovered");
}

uint32_t hp_distance_relocation(hp_relocation_use use) {
    return use == HP_USES_ADDRESS ? R_AARCH64_PREL32 : 0;
}

bool hp_is_relative_relocation(uint32_t type) {
    return type == R_AARCH64_RELATIVE;
}

bool hp_only_moves_constant(const hp_instruction *instruction) {
    return a64_classify(word_at(instruction->bytes)).form == FORM_MOVE;
}

bool hp_compares_taken_address(hp_decoder *decoder, const hp_instruction *taker,
                               const uint8_t *rest, size_t size) {
    (void)decoder, (void)taker, (void)rest, (void)size;
    return true;
}

hp_register_set hp_first_two_arguments(void) {
    return 1U << X0 | 1U << X1;
}
