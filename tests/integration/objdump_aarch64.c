/* Which sites an arm64 instruction has, judged from objdump's text alone. */
#include "tests/integration/objdump.h"

#ifdef __aarch64__
#include "tests/integration/objdump_aarch64.h"

static uint64_t number_in(const char *operand) {
    const char *sign = strchr(operand, '#');
    return sign ? strtoull(sign + 1, NULL, 0) : 0;
}

static uint64_t target_in(const assembly *one) {
    return strtoull(one->operands[one->count - 1], NULL, 16);
}

static bool is_only(const compared *both, hp_site_kind kind) {
    return both->kind_count == 1 && both->kinds[0] == kind;
}

/* The index of the operand that is a number for general registers, or 0. */
static size_t immediate_of(const assembly *one) {
    size_t at = is_one_of(one, "mov movz movn cmp cmn tst ccmp ccmn")  ? 1
                : is_one_of(one, "add adds sub subs and ands orr eor") ? 2
                                                                       : 0;
    bool is_general = strchr("wx", *one->operands[0]) || strcmp(one->operands[0], "sp") == 0;
    return at && is_general && *one->operands[at] == '#' ? at : 0;
}

static uint64_t immediate_in(const assembly *one) {
    size_t at = immediate_of(one);
    uint64_t value = number_in(one->operands[at]);
    value <<= strncmp(one->operands[at + 1], "lsl", 3) == 0 ? number_in(one->operands[at + 1]) : 0;
    return is_one_of(one, "movn") ? ~value : value;
}

/* A plain access whose address is a register and a number, and which leaves that register alone. */
static bool has_displacement(const assembly *one) {
    const char *address = one->operands[one->count ? one->count - 1 : 0];
    const char *comma = strchr(address, ',');
    return is_one_of(one, "ldr ldrb ldrh ldrs* str strb strh ldur* stur* ldtr* sttr* ldp ldpsw stp "
                          "ldnp stnp stgp prfm prfum") &&
           !strchr("zp", *one->operands[0]) != is_one_of(one, "prf*") && *address == '[' &&
           !strchr(address, '!') && (!comma || comma[2] == '#');
}

static uint64_t low_bits_in(const assembly *one) {
    return immediate_of(one) ? immediate_in(one) : number_in(one->operands[one->count - 1]);
}

static bool function_loads_page(const compared *both, uint64_t page) {
    for (const line *at = both->their_first; at <= both->theirs + both->rest; at++)
        if (strncmp(at->text, "adr", 3) == 0 &&
            strtoull(strchr(at->text, ',') + 1, NULL, 16) == page)
            return true;
    return false;
}

static bool agrees_on_page(const compared *both, const assembly *theirs, const char **unlisted) {
    const hp_instruction *ours = both->ours;
    if (!ours->span) {
        *unlisted = "adrp that are shared, or far from their use";
        return both->kind_count == 0;
    }
    assembly last = parse_assembly(both->theirs[ours->span / 4 - 1].text);
    return is_only(both, HP_SITE_DISPLACEMENT) &&
           (is_one_of(&last, "add") || has_displacement(&last)) &&
           ours->target == both->bias + target_in(theirs) + low_bits_in(&last);
}

static bool agrees_on_constant(const compared *both, const assembly *theirs) {
    uint64_t value = immediate_in(theirs);
    size_t width = *theirs->operands[0] == 'w' ? 4 : 8;
    for (size_t i = 1; i < both->ours->span / 4U; i++) {
        assembly part = parse_assembly(both->theirs[i].text);
        uint64_t shift = number_in(part.operands[2]);
        if (!is_one_of(&part, "movk") || strcmp(part.operands[0] + 1, theirs->operands[0] + 1) != 0)
            continue;
        value = (hp_load(&value, width) & ~(UINT64_C(0xffff) << shift)) |
                number_in(part.operands[1]) << shift;
        width = *part.operands[0] == 'w' ? 4 : 8;
    }
    return (is_only(both, HP_SITE_IMMEDIATE) || is_only(both, HP_SITE_FAR)) &&
           both->ours->operand_size == width &&
           hp_load(&value, width) == hp_load(&both->ours->immediate.value, width);
}

static bool is_within_site(const compared *both) {
    for (ptrdiff_t back = 1; back <= both->theirs - both->their_first && back < 4; back++)
        if (both->ours[-back].span > 4 * back)
            return true;
    return false;
}

static const char *why_no_site(const compared *both, const assembly *theirs) {
    const char *text = both->theirs->text;
    if (is_one_of(theirs, "movk") || both->ours->is_part)
        return is_within_site(both) && both->ours->is_part ? NULL
                                                           : "parts of constants that lie apart";
    if (!strchr(text, '#'))
        return NULL;
    if (strchr(text, '!') || strstr(text, "], #"))
        return "displacements that also change their register";
    return strchr("wx", *theirs->operands[0]) && !is_one_of(theirs, "st* ld*")
               ? "shifts, bit fields and conditions"
               : "numbers of vector, floating-point and system instructions";
}

static bool agrees_on_sites(const compared *both, const assembly *theirs, const char **unlisted) {
    const hp_instruction *ours = both->ours;
    hp_site_kind kind = is_one_of(theirs, "bl")                      ? HP_SITE_CALL
                        : is_one_of(theirs, "b")                     ? HP_SITE_JUMP
                        : is_one_of(theirs, "b.* cbz cbnz tbz tbnz") ? HP_SITE_BRANCH
                                                                     : HP_SITE_DISPLACEMENT;
    if (is_one_of(theirs, "nop"))
        return is_only(both, HP_SITE_NOP);
    if (is_one_of(theirs, "adrp"))
        return agrees_on_page(both, theirs, unlisted);
    if (strstr(both->theirs->text, " <"))
        return is_only(both, kind) && ours->target == both->bias + target_in(theirs);
    if (is_one_of(theirs, "br blr") && is_only(both, HP_SITE_IMPORT))
        return function_loads_page(both, hp_align_down(ours->target - both->bias, 4096));
    if (ours->pc_relative && (immediate_of(theirs) || has_displacement(theirs)))
        return (ours->is_part ? is_within_site(both) && !both->kind_count
                              : is_only(both, HP_SITE_DISPLACEMENT)) &&
               function_loads_page(both, ours->target - both->bias - low_bits_in(theirs));
    if (immediate_of(theirs) && !(ours->is_part && is_one_of(theirs, "mov*")))
        return agrees_on_constant(both, theirs);
    if (has_displacement(theirs))
        return is_only(both, HP_SITE_DISPLACEMENT) &&
               (uint64_t)ours->displacement.value == low_bits_in(theirs);
    *unlisted = why_no_site(both, theirs);
    return both->kind_count == 0;
}

bool agrees_with_objdump(const compared *both, const char **unlisted) {
    assembly theirs = parse_assembly(both->theirs->text);
    if (strcmp(both->ours->text, ".word") == 0) {
        *unlisted = "words of literal pools";
        return both->kind_count == 0;
    }
    return agrees_on_sites(both, &theirs, unlisted) &&
           !fault_in_registers((uint32_t)hp_load(both->ours->bytes, 4), &theirs);
}

/* Debian's files use few of the instructions that there are. */
TEST(the_registers_of_random_instructions_agree_with_objdump) {
    static uint32_t words[30000];
    uint64_t seed = 1;
    size_t known = 0;
    for (size_t i = 0; i < COUNT(words); i++)
        words[i] = (uint32_t)next_random(&seed);
    write_file("words", words, sizeof words);
    char *listing = shell(0, "objdump -D -b binary -m aarch64 --no-show-raw-insn words");
    for (char *text = NULL; (text = strsep(&listing, "\n"));) {
        size_t at = strtoul(text, &text, 16) / sizeof *words;
        if (strncmp(text, ":\t", 2) != 0 || text[2] == '.')
            continue;
        assembly theirs = parse_assembly(text + 2);
        const char *fault = fault_in_registers(words[at], &theirs);
        if (fault)
            ck_abort_msg("%#x, %s: %s", words[at], text + 2, fault);
        known++;
    }
    ck_assert_uint_gt(known, COUNT(words) / 4);
}
#endif
