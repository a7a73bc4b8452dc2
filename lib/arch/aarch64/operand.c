#include "arch/operand.h"

#include "arch/aarch64/classify.h"

bool hp_field_is_destination(const uint8_t *code, uint64_t offset) {
    if (offset % WORD_SIZE)
        return false;
    a64_facts facts = a64_classify(word_at(code + offset));
    return is_branch(&facts);
}

int64_t hp_field_bias(const hp_instruction *instruction, uint64_t offset) {
    (void)instruction, (void)offset;
    return 0;
}

hp_detour hp_put_unlinked_jump(hp_buffer *code) {
    return (hp_detour){PUT(code, b()), .type = R_AARCH64_JUMP26};
}

static void put_relocated(hp_buffer *code, a64 word, hp_detour relocation, hp_detours *all) {
    relocation.offset = PUT(code, word);
    all->items[all->count++] = relocation;
}

static void put_address(hp_buffer *code, unsigned reg, bool is_base, hp_detours *all) {
    put_relocated(code, adrp(reg), (hp_detour){0, R_AARCH64_ADR_PREL_PG_HI21, .is_base = is_base},
                  all);
    put_relocated(code, add_imm(reg, reg, 0),
                  (hp_detour){0, R_AARCH64_ADD_ABS_LO12_NC, .is_base = is_base}, all);
}

/* Makes the code since `start` stand in for the instruction at `address`. */
static bool close_detour(hp_buffer *code, uint64_t address, uint64_t start) {
    uint8_t there[WORD_SIZE];
    uint8_t back[WORD_SIZE];
    if (!hp_encode_jump(address, start, there) ||
        !hp_encode_jump(hp_here(code), address + WORD_SIZE, back))
        return false;
    hp_put(code, back, sizeof back);
    hp_put_at(code, address, there, sizeof there);
    return true;
}

/* The adrp gets its page from the GOT. Its users have the low bits, which reach anywhere. */
bool hp_detour_through_got(hp_buffer *code, const hp_instruction *instruction, uint64_t offset,
                           int64_t addend, hp_detours *detours) {
    const a64 keep_page = 0x9274cc00; /* and with ~0xfff */
    const unsigned shifted = 1U << 12;
    a64 word = word_at(instruction->bytes);
    a64_form form = a64_classify(word).form;
    unsigned reg = destination_of(word);
    uint64_t amount = addend < 0 ? -(uint64_t)addend : (uint64_t)addend;
    a64 (*move)(unsigned, unsigned, unsigned) = addend < 0 ? sub_imm : add_imm;
    uint64_t start = hp_here(code);
    *detours = (hp_detours){0};
    if ((form != FORM_ADRP && form != FORM_ADR) || amount >= (uint64_t)ADRP_PAGE * ADRP_PAGE)
        return false;
    put_relocated(code, adrp(reg), (hp_detour){.type = R_AARCH64_ADR_GOT_PAGE}, detours);
    put_relocated(code, ldr(reg, reg, 0), (hp_detour){.type = R_AARCH64_LD64_GOT_LO12_NC}, detours);
    PUT(code, move(reg, reg, amount % ADRP_PAGE),
        move(reg, reg, (unsigned)(amount / ADRP_PAGE) | shifted),
        form == FORM_ADRP ? keep_page | reg << 5 | reg : NOP);
    return close_detour(code, offset, start);
}

bool hp_reaches_too_little(uint32_t relocation_type) {
    return relocation_type == R_AARCH64_ADR_PREL_LO21;
}

bool hp_detour_to_address(hp_buffer *code, uint64_t offset, hp_detours *detours) {
    a64 word = word_at(code->bytes + (offset - code->address));
    a64_facts facts = a64_classify(word);
    uint64_t start = hp_here(code);
    *detours = (hp_detours){0};
    if (facts.form == FORM_ADR || facts.form == FORM_ADD) {
        put_address(code, destination_of(word), false, detours);
    } else if (facts.form >= FORM_SCALED) {
        put_address(code, facts.base, false, detours);
        PUT(code, facts.form == FORM_PAIR     ? with_bits(word, 15, 7, 0)
                  : facts.form == FORM_SCALED ? with_bits(word, 10, 12, 0)
                                              : with_bits(word, 12, 9, 0));
        if (!(facts.general.writes >> facts.base & 1))
            put_address(code, facts.base, true, detours);
    } else {
        return false;
    }
    return close_detour(code, offset, start);
}
