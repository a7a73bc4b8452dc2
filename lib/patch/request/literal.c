#include "patch/request/literal.h"

#include "program/place_name.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

hp_literal hp_parse_literal(const char *text) {
    int64_t number = 0;
    bool is_hex = strncasecmp(text, "0x", 2) == 0;
    if (strcasecmp(text, "true") == 0)
        return (hp_literal){HP_LITERAL_KEYWORD, 1};
    if (strcasecmp(text, "false") == 0 || strcasecmp(text, "null") == 0)
        return (hp_literal){HP_LITERAL_KEYWORD, 0};
    if (hp_parse_integer(text, &number))
        return (hp_literal){is_hex ? HP_LITERAL_HEX : HP_LITERAL_DECIMAL, number};
    /* A module's name may begin with a digit, as in 7z:main. */
    bool begins_as_number = isdigit((unsigned char)*text) || *text == '-' || *text == '+';
    if (begins_as_number && !is_hex && !strchr(text, ':'))
        return (hp_literal){HP_LITERAL_OTHER_NUMBER, 0};
    return (hp_literal){HP_LITERAL_PLACE, 0};
}

bool hp_parse_real(const char *text, size_t size, long double *real) {
    char *end = NULL;
    int64_t whole = 0;
    if (strchr(text, '_') && hp_parse_integer(text, &whole)) {
        *real = *text == '-' ? (long double)whole : (long double)(uint64_t)whole;
        return true;
    }
    /* A macro's value may come in parentheses. */
    size_t parentheses = strspn(text, "(");
    text += parentheses;
    errno = 0;
    if (size == sizeof(float))
        *real = strtof(text, &end);
    else if (size == sizeof(double))
        *real = strtod(text, &end);
    else
        *real = strtold(text, &end);
    if (end == text || (errno == ERANGE && (isinf(*real) || *real == 0)))
        return false;
    end += *end && strchr("fFlL", *end);
    return strspn(end, ")") == parentheses && !end[parentheses];
}
