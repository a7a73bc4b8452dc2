#include "arch/linked.h"

#include "arch/aarch64/scan.h"

#include <string.h>

/* Newer than the oldest <elf.h> that hotpatch compiles with. */
#define R_AARCH64_PLT32_ 314

uint32_t hp_distance_relocation(hp_relocation_use use) {
    return use == HP_USES_ADDRESS ? R_AARCH64_PREL32 : use == HP_USES_CALL ? R_AARCH64_PLT32_ : 0;
}

uint32_t hp_long_distance_relocation(void) {
    return R_AARCH64_PREL64;
}

static uint32_t access_relocation(unsigned size) {
    static const uint32_t types[] = {[1] = R_AARCH64_LDST8_ABS_LO12_NC,
                                     [2] = R_AARCH64_LDST16_ABS_LO12_NC,
                                     [4] = R_AARCH64_LDST32_ABS_LO12_NC,
                                     [8] = R_AARCH64_LDST64_ABS_LO12_NC,
                                     [16] = R_AARCH64_LDST128_ABS_LO12_NC};
    return size < HP_COUNT(types) ? types[size] : 0;
}

#define GOES_BY(type)                                                                              \
    { [HP_USES_ADDRESS] = (type), [HP_USES_CALL] = (type) }

uint32_t hp_reference_relocation(const hp_reference *reference, hp_relocation_use use) {
    static const uint32_t types[AS_OFFSET + 1][HP_USES_TLS_DESCRIPTOR + 1] = {
        [AS_CALL] = GOES_BY(R_AARCH64_CALL26),
        [AS_JUMP] = GOES_BY(R_AARCH64_JUMP26),
        [AS_BRANCH19] = GOES_BY(R_AARCH64_CONDBR19),
        [AS_BRANCH14] = GOES_BY(R_AARCH64_TSTBR14),
        [AS_ADR] = {[HP_USES_ADDRESS] = R_AARCH64_ADR_PREL_LO21,
                    [HP_USES_TLS_DESCRIPTOR] = R_AARCH64_TLSDESC_ADR_PREL21},
        [AS_LITERAL] = {[HP_USES_ADDRESS] = R_AARCH64_LD_PREL_LO19,
                        [HP_USES_GOT] = R_AARCH64_GOT_LD_PREL19,
                        [HP_USES_TLS_OFFSET_GOT] = R_AARCH64_TLSIE_LD_GOTTPREL_PREL19,
                        [HP_USES_TLS_DESCRIPTOR] = R_AARCH64_TLSDESC_LD_PREL19},
        [AS_PAGE] = {[HP_USES_ADDRESS] = R_AARCH64_ADR_PREL_PG_HI21,
                     [HP_USES_GOT] = R_AARCH64_ADR_GOT_PAGE,
                     [HP_USES_TLS_OFFSET_GOT] = R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21,
                     [HP_USES_TLS_INDEX_GOT] = R_AARCH64_TLSGD_ADR_PAGE21,
                     [HP_USES_TLS_DESCRIPTOR] = R_AARCH64_TLSDESC_ADR_PAGE21},
        [AS_SUM] = {[HP_USES_ADDRESS] = R_AARCH64_ADD_ABS_LO12_NC,
                    [HP_USES_TLS_INDEX_GOT] = R_AARCH64_TLSGD_ADD_LO12_NC,
                    [HP_USES_TLS_DESCRIPTOR] = R_AARCH64_TLSDESC_ADD_LO12},
        [AS_ACCESS] = {[HP_USES_GOT] = R_AARCH64_LD64_GOT_LO12_NC,
                       [HP_USES_TLS_OFFSET_GOT] = R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC,
                       [HP_USES_TLS_DESCRIPTOR] = R_AARCH64_TLSDESC_LD64_LO12},
        [AS_GOT_OFFSET] = {[HP_USES_GOT] = R_AARCH64_LD64_GOTPAGE_LO15},
    };
    if (reference->encoding == AS_DISTANCE)
        return hp_distance_relocation(use);
    return reference->encoding == AS_ACCESS && use == HP_USES_ADDRESS
               ? access_relocation(reference->access_size)
               : types[reference->encoding][use];
}

void hp_clear_reference(const hp_reference *reference, uint8_t *field) {
    a64 word = word_at(field);
    a64_form form = a64_classify(word).form;
    (void)reference;
    if (form == FORM_ADD || form == FORM_SCALED)
        word = with_bits(word, 10, 12, 0);
    else if (form >= FORM_BRANCH26 && form <= FORM_ADRP)
        a64_aim(&word, 0, 0);
    else if (bits(word, 28, 2) == 2) /* a pair */
        word = with_bits(word, 15, 7, 0);
    else
        word = with_bits(word, 12, 9, 0);
    set_word(field, word);
}

bool hp_is_relative_relocation(uint32_t type) {
    return type == R_AARCH64_RELATIVE;
}

bool hp_is_linkers_stub(const char *name) {
    static const char *const beginnings[] = {"e843419@", "__erratum_835769_veneer",
                                             "__CortexA53843419_", "__AArch64ADRPThunk_",
                                             "__AArch64AbsLongThunk_"};
    static const char ending[] = "_veneer";
    size_t length = strlen(name);
    for (size_t i = 0; i < HP_COUNT(beginnings); i++)
        if (strncmp(name, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return strncmp(name, "__", 2) == 0 && length > strlen(ending) &&
           strcmp(name + length - strlen(ending), ending) == 0;
}

bool hp_only_moves_constant(const hp_instruction *instruction) {
    return a64_classify(word_at(instruction->bytes)).form == FORM_MOVE;
}

/* Calls `is_wanted` for each later instruction that reads the result of the first, as far as the
 * first jump or return. */
static bool has_user(a64 first, const uint8_t *rest, size_t size,
                     bool (*is_wanted)(a64 word, const a64_facts *facts, unsigned reg)) {
    const unsigned first_kept = 19;
    unsigned reg = destination_of(first);
    for (size_t at = 0; at + WORD_SIZE <= size; at += WORD_SIZE) {
        a64 word = word_at(rest + at);
        a64_facts facts = a64_classify(word);
        hp_instruction one = {.flow = facts.flow};
        if (facts.general.reads >> reg & 1 && is_wanted(word, &facts, reg))
            return true;
        if (facts.general.writes >> reg & 1 || !hp_falls_through(&one) ||
            (hp_is_call(&one) && reg < first_kept))
            break;
    }
    return false;
}

static bool compares(a64 word, const a64_facts *facts, unsigned reg) {
    const a64 ccmp = 0xfa400000;
    (void)facts, (void)reg;
    return (word & 0xffe0fc1f) == cmp(0, 0) || (word & 0xffe00c10) == ccmp;
}

static bool stores(a64 word, const a64_facts *facts, unsigned reg) {
    return a64_stores_register(&(a64_node){word, .facts = *facts}, reg);
}

bool hp_compares_taken_address(hp_decoder *decoder, const hp_instruction *taker,
                               const uint8_t *rest, size_t size) {
    (void)decoder;
    return has_user(word_at(taker->bytes), rest, size, compares);
}

bool hp_stores_constant(const hp_instruction *mover, const uint8_t *rest, size_t size) {
    return has_user(word_at(mover->bytes), rest, size, stores);
}

hp_register_set hp_first_two_arguments(void) {
    return 1U << X0 | 1U << X1;
}
