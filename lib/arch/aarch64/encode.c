/* The bytes of an edited site. Each result has as many instructions as the site had. */
#include "arch/aarch64/classify.h"

#include <string.h>

enum {
    MAX_PARTS = HP_SITE_MAX / WORD_SIZE,
    PATTERN_COUNT = 1 << 13
};

#define SUBTRACTS (UINT32_C(1) << 30)
#define IS_SCALED (UINT32_C(1) << 24)

hp_range hp_reach(uint64_t address) {
    /* A little short of 128 MiB, to leave room for offsets within a function. */
    const uint64_t distance = UINT64_C(127) << 20;
    return (hp_range){address > distance ? address - distance : 0, hp_span(address, distance).end};
}

const char *hp_reach_text(const hp_instruction *instruction) {
    switch (a64_classify(word_at(instruction->bytes)).form) {
    case FORM_BRANCH14:
        return "a test of a bit reaches 32 KiB at most";
    case FORM_BRANCH19:
        return "a conditional branch reaches 1 MiB at most";
    case FORM_LITERAL:
    case FORM_ADR:
        return "it reaches 1 MiB at most, and a load only multiples of 4";
    case FORM_ADRP:
        return "it is more than 4 GiB away, or not aligned to the size of the access";
    case FORM_MOVE:
        return "the address has more bits than its instructions can load";
    case FORM_ADD:
    case FORM_SCALED:
        return "its adrp is shared or lies far before it, so it reaches only aligned addresses "
               "in the same 4 KiB";
    default:
        return "it is more than " HP_REACH_TEXT " away";
    }
}

const char *hp_field_text(hp_arena *arena, const hp_instruction *instruction, bool is_immediate) {
    a64_facts facts = a64_classify(word_at(instruction->bytes));
    (void)is_immediate;
    switch (facts.form) {
    case FORM_MOVE:
        return instruction->span ? "its instructions load 16 bits each, and are too few"
                                 : "one mov loads 16 bits, their complement, or a repeated run of "
                                   "ones";
    case FORM_ADD:
        return "the field has 12 bits, which may be shifted left by 12";
    case FORM_LOGICAL:
        return "the field holds only a repeated run of ones";
    case FORM_CONDITIONAL_COMPARE:
        return "the field has 5 bits";
    case FORM_PAIR:
        return hp_format(arena, "the field has 7 bits, signed, in units of %u bytes",
                         facts.access_size / 2U);
    default:
        return hp_format(arena, "the field has 12 bits in units of %u bytes, or 9 bits, signed",
                         facts.access_size);
    }
}

bool hp_can_hold_jump(const hp_instruction *instruction) {
    return instruction->size >= HP_JUMP_SIZE;
}

hp_field hp_jump_field(void) {
    return (hp_field){.size = HP_JUMP_SIZE};
}

static bool set_low_bits(a64 *word, uint64_t offset) {
    a64_facts facts = a64_classify(*word);
    uint64_t unit = facts.form == FORM_SCALED ? facts.access_size : 1;
    if (offset % unit || offset / unit >= ADRP_PAGE)
        return false;
    *word = with_bits(*word, 10, 12, offset / unit);
    return true;
}

bool hp_encode_target(const hp_instruction *old, uint64_t target, uint8_t *out) {
    size_t last = hp_site_size(old) - WORD_SIZE;
    a64 word = word_at(old->bytes);
    a64 second = word_at(old->bytes + last);
    a64_facts facts = a64_classify(word);
    bool fits = completes_address(word, &facts)
                    ? set_low_bits(&word, target - (old->target - (uint64_t)facts.value))
                    : a64_aim(&word, old->address, target);
    if (!fits || (last && !set_low_bits(&second, target % ADRP_PAGE)))
        return false;
    memcpy(out, old->bytes, hp_site_size(old));
    set_word(out + last, second);
    set_word(out, word);
    return true;
}

bool hp_encode_displacement(const hp_instruction *old, int64_t value, uint8_t *out) {
    a64 word = word_at(old->bytes);
    a64_facts facts = a64_classify(word);
    int64_t half = facts.access_size / 2;
    bool is_unprivileged = facts.form == FORM_UNSCALED && bits(word, 10, 2);
    a64 scaled = word | IS_SCALED;
    if (facts.form < FORM_SCALED || is_unprivileged ||
        (facts.form == FORM_PAIR && (value % half || !fits_bits(value / half, 7))))
        return false;
    if (facts.form == FORM_PAIR)
        word = with_bits(word, 15, 7, (uint64_t)(value / half));
    else if (set_low_bits(&scaled, (uint64_t)value))
        word = scaled;
    else if (fits_bits(value, 9))
        word = with_bits(with_bits(word & ~IS_SCALED, 10, 12, 0), 12, 9, (uint64_t)value);
    else
        return false;
    set_word(out, word);
    return true;
}

static bool set_pattern(a64 *word, uint64_t value) {
    for (uint32_t pattern = 0; value && pattern < PATTERN_COUNT; pattern++) {
        if (a64_bit_pattern(pattern, is_wide(*word)) == value) {
            *word = with_bits(*word, 10, 13, pattern);
            return true;
        }
    }
    return false;
}

/* A negative value turns an addition into a subtraction, and the reverse. */
static bool set_addend(a64 *word, int64_t value, bool is_conditional) {
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    a64 signed_word = value < 0 ? *word ^ SUBTRACTS : *word;
    bool is_shifted = size >> 12 != 0;
    if (is_conditional ? size >> 5 : is_shifted && (size % (1U << 12) || size >> 24))
        return false;
    *word = is_conditional
                ? with_bits(signed_word, 16, 5, size)
                : with_bits(signed_word, 10, 13, is_shifted ? size >> 12 | 1U << 12 : size);
    return true;
}

/* A movz, or a movn if `filler` is all ones, and then movk for each further piece of 16 bits. */
static bool plan_moves(uint64_t value, uint64_t filler, a64 model, a64 *words, size_t count) {
    const a64 movn = 0x12800000;
    const a64 operations[] = {filler ? movn : movn | 2U << 29, movn | 3U << 29};
    unsigned pieces = is_wide(model) ? 4 : 2;
    size_t used = 0;
    /* The pieces that are needed come first. Any further instructions repeat one. */
    for (unsigned piece = 0; piece < pieces || used < count; piece++) {
        uint64_t part = value >> 16 * (piece % pieces) & UINT16_MAX;
        if (piece < pieces && part == (filler & UINT16_MAX))
            continue;
        if (used == count)
            return false;
        part = used == 0 && filler ? ~part & UINT16_MAX : part;
        words[used] = operations[used > 0] | (model & 0x8000001f) | piece % pieces << 21 |
                      (uint32_t)part << 5;
        used++;
    }
    return true;
}

static bool set_constant(const hp_instruction *old, uint64_t value, uint8_t *out) {
    size_t size = hp_site_size(old);
    a64 last = word_at(old->bytes + size - WORD_SIZE);
    a64 words[MAX_PARTS];
    size_t offsets[MAX_PARTS] = {0};
    size_t count = 1;
    for (size_t at = WORD_SIZE; at < size; at += WORD_SIZE) {
        a64 word = word_at(old->bytes + at);
        if (a64_classify(word).form == FORM_MOVE_KEEP &&
            destination_of(word) == destination_of(last))
            offsets[count++] = at;
    }
    /* Register 31 is sp to an orr, and the zero register to the others. */
    if (destination_of(last) == SP)
        return false;
    if (!plan_moves(value, 0, last, words, count) &&
        !plan_moves(value, UINT64_MAX, last, words, count)) {
        words[0] = 0x320003e0 | (last & 0x8000001f);
        if (count > 1 || !set_pattern(words, value))
            return false;
    }
    memcpy(out, old->bytes, size);
    for (size_t i = 0; i < count; i++)
        set_word(out + offsets[i], words[i]);
    return true;
}

bool hp_encode_immediate(const hp_instruction *old, int64_t value, uint8_t *out) {
    a64 word = word_at(old->bytes);
    a64_form form = a64_classify(word).form;
    if (!old->immediate.size || !hp_fits(value, old->operand_size))
        return false;
    uint64_t pattern = hp_load(&value, old->operand_size);
    if (form == FORM_MOVE)
        return set_constant(old, pattern, out);
    if (form == FORM_LOGICAL
            ? !set_pattern(&word, pattern)
            : !set_addend(&word, hp_load_signed(&value, old->operand_size), form != FORM_ADD))
        return false;
    set_word(out, word);
    return true;
}

bool hp_encode_always(const hp_instruction *old, uint8_t *out) {
    return old->relative.size && hp_encode_jump(old->address, old->target, out);
}

void hp_encode_nop(size_t size, uint8_t *out) {
    for (size_t at = 0; at + WORD_SIZE <= size; at += WORD_SIZE)
        set_word(out + at, NOP);
}

bool hp_encode_jump(uint64_t address, uint64_t target, uint8_t *out) {
    a64 word = b();
    if (!a64_aim(&word, address, target))
        return false;
    set_word(out, word);
    return true;
}

void hp_encode_trap(uint8_t *out) {
    set_word(out, UDF);
}
