/* Which registers an arm64 instruction reads and writes, judged from objdump's text alone. Thunks
 * rely on what is written being exact, and a borrowed thread's way back on no read being missed. */
#include "tests/integration/objdump_aarch64.h"

#if defined(__aarch64__) || defined(HP_FOR_AARCH64)
#include "arch/aarch64/classify.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

assembly parse_assembly(const char *text) {
    assembly one = {0};
    size_t length = strcspn(text, "\t ");
    memcpy(one.mnemonic, text, hp_min(length, sizeof one.mnemonic - 1));
    const char *end = text + strcspn(text, "<;");
    const char *comment = strstr(text, "//");
    end = comment && comment < end ? comment : end;
    for (const char *at = text + length; (at += strspn(at, "\t ,")) < end && one.count < 7;
         at += length) {
        int depth = 0;
        for (length = 0; at + length < end && at[length] != '\t' && (depth || at[length] != ',');
             length++)
            depth +=
                (at[length] == '[' || at[length] == '{') - (at[length] == ']' || at[length] == '}');
        memcpy(one.operands[one.count++], at, hp_min(length, sizeof *one.operands - 1));
    }
    return one;
}

bool is_one_of(const assembly *one, const char *names) {
    for (const char *name = names; *name; name += *name == ' ') {
        const char *own = one->mnemonic;
        for (; *own && *own == *name; own++)
            name++;
        if (*name == '*' || (!*own && (*name == ' ' || !*name)))
            return true;
        while (*name && *name != ' ')
            name++;
    }
    return false;
}

/* General registers in the low half, with sp as 31, and vectors in the high half. */
typedef uint64_t register_set;

static register_set registers_in(const char *operand) {
    register_set set = 0;
    unsigned long previous = 0;
    for (const char *at = operand; *at; at++) {
        char *end = NULL;
        if (at > operand && (isalnum((unsigned char)at[-1]) || strchr("._", at[-1])))
            continue;
        if (strncmp(at + (*at == 'w'), "sp", 2) == 0 &&
            !isalnum((unsigned char)at[2 + (*at == 'w')]))
            set |= UINT64_C(1) << SP;
        if (!strchr("wxbhsdqvz", *at) || !isdigit((unsigned char)at[1]))
            continue;
        unsigned long number = strtoul(at + 1, &end, 10);
        if (isalpha((unsigned char)*end) || *end == '_')
            continue;
        for (; at > operand && at[-1] == '-' && previous != number; previous = (previous + 1) % 32)
            set |= UINT64_C(1) << (32 + previous);
        set |= UINT64_C(1) << (number + (strchr("wx", *at) ? 0 : 32));
        previous = number;
    }
    return set;
}

/* A bit for each operand that is written. */
static unsigned destinations_of(const assembly *one) {
    if (is_one_of(one, "ldp ldpsw ldnp ldxp ldaxp casp*"))
        return 3;
    if (is_one_of(one, "ldadd* ldclr* ldeor* ldset* ldsm* ldum* swp*"))
        return 2;
    if (is_one_of(one, "stxr* stlxr* stxp stlxp st64bv*"))
        return 1;
    return !is_one_of(one, "st* cmp cmn cmpp tst ccm* fcmp* fccmp* cbz cbnz tbz tbnz br bra* blr* "
                           "ret* msr prf* dc ic at tlbi sys cterm* rmif setf* wfet wfit");
}

static bool keeps_part_of_destination(const assembly *one) {
    return strchr(one->operands[0], '[') ||
           (*one->operands[0] == 'v' && *one->operands[1] == '#' && is_one_of(one, "orr bic")) ||
           (*one->operands[0] == 'v' &&
            is_one_of(one,
                      "fmla* fmls* mla mls smla* smls* umla* umls* bsl bit bif tbx sli sri")) ||
           is_one_of(one, "movk bfi bfxil bfc bfm cas* ldg pacia pacib pacda pacdb paciz* pacdz* "
                          "aut* xpac* ssra usra srsra ursra suqadd usqadd sqdmla* sqdmls* sqrdmla* "
                          "sqrdmls* aese aesd sha1c sha1p sha1m sha1su* sha2* sha5*");
}

typedef struct {
    register_set reads, writes;
} usage;

static usage usage_in(const assembly *one) {
    usage found = {0};
    unsigned destinations = destinations_of(one);
    bool has_target = is_one_of(one, "b b.* bc.* bl cbz cbnz tbz tbnz adr adrp") ||
                      (is_one_of(one, "ldr ldrsw prfm") && *one->operands[1] != '[');
    for (size_t i = 0; i + has_target < one->count; i++) {
        const char *operand = one->operands[i];
        register_set set = registers_in(operand);
        bool is_address = *operand == '[';
        bool is_destination = destinations >> i & 1 && !is_address &&
                              strncmp(operand + (*operand == '{'), "za", 2) != 0;
        if (is_destination || strchr(operand, '!') || (is_address && i + 1 < one->count))
            found.writes |= set;
        if (!is_destination || strchr(operand, '!') || keeps_part_of_destination(one))
            found.reads |= set;
    }
    if (is_one_of(one, "ld64b st64b*")) /* objdump shows the first of eight */
        *(is_one_of(one, "ld64b") ? &found.writes : &found.reads) |=
            registers_in(one->operands[one->count - 2]) * 0xff & INT32_MAX;
    found.writes |= is_one_of(one, "bl blr*") ? UINT64_C(1) << LR : is_one_of(one, "svc");
    found.reads |= is_one_of(one, "ret*") && !one->count ? UINT64_C(1) << LR : 0;
    return found;
}

const char *fault_in_registers(uint32_t word, const assembly *theirs) {
    a64_facts ours = a64_classify(word);
    usage shown = usage_in(theirs);
    register_set reads = ours.general.reads | (register_set)ours.vectors.reads << 32;
    register_set writes = ours.general.writes | (register_set)ours.vectors.writes << 32;
    if (ours.form == FORM_UNALLOCATED)
        return "it does not decode";
    if (shown.reads & ~reads)
        return "a read is missed";
    if (shown.writes & ~writes)
        return "a write is missed";
    return writes & ~shown.writes ? "it does not write that much" : NULL;
}
#endif
