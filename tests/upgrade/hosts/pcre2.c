/* Patterns that are compiled before a switch, and matched after it in each way. Not linted: it
 * needs the headers of PCRE2. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include "host.h"

#include <pcre2.h>

static const char *const patterns[VARIANTS] = {"(\\w+)@(\\w+)", "(?<=: )[a-z]+",
                                               "\\p{L}{3,}\\b", "(?i)MAIL|(x)+",
                                               "^.*?(\\d+)$",   "(\\((?:[^()]|(?1))*\\))"};
static const PCRE2_UCHAR subject[] = "mail: name@example (a (b)) 42";

void *work_begin(int variant) {
    int error = 0;
    size_t offset = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)patterns[variant], PCRE2_ZERO_TERMINATED,
                                     variant % 2 ? PCRE2_UTF : 0, &error, &offset, NULL);
    require(code && (variant < 3 || pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0), "compiling");
    return code;
}

uint32_t work_finish(void *work) {
    uint32_t sum = 0;
    int room[1000];
    PCRE2_UCHAR text[256];
    size_t size = sizeof text;
    pcre2_match_data *found = pcre2_match_data_create(8, NULL);
    require(pcre2_match(work, subject, sizeof subject - 1, 0, 0, found, NULL) > 0, "matching");
    checksum_add(&sum, pcre2_get_ovector_pointer(found), 2 * sizeof(size_t));
    require(pcre2_dfa_match(work, subject, sizeof subject - 1, 0, 0, found, NULL, room, 1000) >= 0,
            "matching by the automaton");
    checksum_add(&sum, pcre2_get_ovector_pointer(found), 2 * sizeof(size_t));
    require(pcre2_substitute(work, subject, sizeof subject - 1, 0, PCRE2_SUBSTITUTE_GLOBAL, found,
                             NULL, (PCRE2_SPTR) "<$0>", 4, text, &size) > 0,
            "substituting");
    checksum_add(&sum, text, size);
    pcre2_match_data_free(found);
    pcre2_code_free(work);
    return sum;
}
