/* Values as people type them, before the site says what they mean. */
#pragma once

#include "patch/request/edit.h"

typedef struct {
    enum {
        HP_LITERAL_PLACE,
        HP_LITERAL_KEYWORD, /* true, false or null */
        HP_LITERAL_DECIMAL,
        HP_LITERAL_HEX,
        HP_LITERAL_OTHER_NUMBER, /* it begins as a number, but is no integer of 64 bits */
    } form;
    int64_t number; /* for a keyword or an integer */
} hp_literal;

hp_literal hp_parse_literal(const char *text);

/* Reads a C floating-point literal, rounded to the float, double or long double of `size` bytes.
 * False if the text is none, or too large or small for that type. */
bool hp_parse_real(const char *text, size_t size, long double *real);
