#include "tests/integration/objdump.h"

#ifdef __x86_64__
#include <ctype.h>

/* In AT&T syntax an immediate follows a dollar, any other 0x is a displacement, and a direct
 * target is a bare number before its symbol. */
static bool objdump_target(const char *text, uint64_t *target) {
    const char *symbol = strstr(text, " <");
    if (!symbol || strchr(text, '#'))
        return false;
    while (isxdigit((unsigned char)symbol[-1]))
        symbol--;
    *target = strtoull(symbol, NULL, 16);
    return true;
}

static bool objdump_displacement(const char *text, int64_t *value) {
    for (const char *at = text; (at = strstr(at, "0x")) && at < text + strcspn(text, "#"); at++) {
        if (at[-1] != '$') {
            *value = (int64_t)strtoull(at - (at[-1] == '-'), NULL, 16);
            return true;
        }
    }
    return false;
}

static bool mentions(const char *text, const char *word) {
    return memmem(text, strcspn(text, "<"), word, strlen(word)) != NULL;
}

bool agrees_with_objdump(const compared *both, const char **unlisted) {
    const hp_instruction *one = both->ours;
    const hp_site_kind *kinds = both->kinds;
    const char *text = both->theirs->text;
    size_t count = both->kind_count;
    uint64_t target = 0;
    int64_t displacement = 0;
    if (mentions(text, "nop") || mentions(text, "xchg   %ax,%ax"))
        return one->is_nop && count == (one->size >= 5);
    if (objdump_target(text, &target))
        return count == 1 && one->target == both->bias + target &&
               (kinds[0] == HP_SITE_CALL) == mentions(text, "call") &&
               (kinds[0] == HP_SITE_JUMP) == mentions(text, "jmp");
    /* Newer binutils show the implicit count of a shift as $1, which is no field. */
    const char *dollar = strstr(text, "$0x");
    bool has_immediate = kinds[0] == HP_SITE_IMMEDIATE || kinds[0] == HP_SITE_FAR;
    bool has_displacement = kinds[0] == HP_SITE_DISPLACEMENT || kinds[1] == HP_SITE_DISPLACEMENT ||
                            kinds[0] == HP_SITE_IMPORT;
    bool shows_displacement = objdump_displacement(text, &displacement);
    uint64_t immediate = dollar ? strtoull(dollar + 1, NULL, 16) : 0;
    /* EVEX scales a one-byte displacement, so its field does not hold the value. */
    if (one->bytes[0] == 0x62 && shows_displacement && !has_displacement) {
        *unlisted = "scaled displacements";
        shows_displacement = false;
    }
    size_t width = mentions(text, "xabort") ? 1 : one->operand_size;
    return has_immediate == (dollar != NULL) && has_displacement == shows_displacement &&
           (!dollar || hp_load(&immediate, width) == hp_load(&one->immediate.value, width)) &&
           (!shows_displacement || displacement == one->displacement.value);
}
#endif
