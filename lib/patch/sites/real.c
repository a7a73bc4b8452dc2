#include "patch/sites/real.h"

#include "patch/request/literal.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of a long double that hold its mantissa, sign and exponent. The rest is padding. */
#define LONG_DOUBLE_BYTES ((LDBL_MANT_DIG + 16) / 8)

typedef union {
    float narrow;
    double wide;
    long double widest;
} any_real;

static long double load_real(const void *bytes, size_t size) {
    any_real real = {.widest = 0};
    memcpy(&real, bytes, size);
    if (size == sizeof real.narrow)
        return real.narrow;
    return size == sizeof real.wide ? real.wide : real.widest;
}

static void store_real(long double value, void *bytes, size_t size) {
    any_real real = {.widest = value};
    if (size == sizeof real.narrow)
        real.narrow = (float)value;
    else if (size == sizeof real.wide)
        real.wide = (double)value;
    memcpy(bytes, &real, hp_min(size, LONG_DOUBLE_BYTES));
}

const char *hp_show_real(hp_arena *arena, const void *bytes, size_t size) {
    return hp_format(arena, "%.*Lg", size == sizeof(float) ? FLT_DIG : DBL_DIG,
                     load_real(bytes, size));
}

/* As a double's bits, only integers near 4.6e18 give an ordinary magnitude. A float's bits look
 * like everyday integers, so there the value must also be a short decimal, as 2.5 is. */
static bool looks_like_bits(hp_arena *arena, int64_t number, size_t size) {
    long double real = load_real(&number, size);
    long double magnitude = real < 0 ? -real : real;
    if (!hp_fits(number, size) || !(magnitude > 1e-30L && magnitude < 1e30L))
        return false;
    return size == sizeof(double) || strtof(hp_format(arena, "%.4Lg", real), NULL) == real;
}

/* Where only debug information says that the slot is floating-point, a hexadecimal number or a
 * patch file's integer may be a value, or the bits of one. A small one is a value. */
static hp_error *evaluate_integer(hp_program *program, const hp_planned *planned, const char *text,
                                  int64_t number, long double *real) {
    const char *place = planned->edit->place;
    size_t size = planned->site.size;
    bool is_float = size == sizeof(float);
    int64_t exact_limit = INT64_C(1) << (is_float ? FLT_MANT_DIG : DBL_MANT_DIG);
    *real = (long double)number;
    if (size > sizeof(double) || (number >= -exact_limit && number <= exact_limit))
        return NULL;
    if (!looks_like_bits(program->arena, number, size))
        return hp_refuse("%s has the type %s, and %s could be its value or its bits; write %s/%s "
                         "for a value, or %s/%zu for bits",
                         place, planned->type_name, text, place, is_float ? "float" : "double",
                         place, size * 8);
    *real = load_real(&number, size);
    hp_notice(program, "%s has the type %s, so %s is taken as the bits of %s", place,
              planned->type_name, text, hp_show_real(program->arena, &number, size));
    return NULL;
}

static hp_error *not_a_real(const hp_planned *planned, const char *text) {
    long double real = 0;
    if (hp_parse_real(text, sizeof real, &real))
        return hp_refuse("%s does not fit in a %s", text,
                         planned->site.size == sizeof(float) ? "float" : "double");
    return hp_refuse("\"%s\" is not a number; %s is floating-point, so write it as 2.5", text,
                     planned->edit->place);
}

hp_error *hp_evaluate_real(hp_program *program, const hp_planned *planned,
                           const hp_operand *operand, hp_values *values) {
    const hp_site *site = &planned->site;
    hp_literal literal = hp_parse_literal(operand->text);
    bool may_be_bits = planned->edit->format != HP_FLOAT &&
                       (operand->form == HP_NUMBER_OPERAND || literal.form == HP_LITERAL_HEX);
    long double real = 0;
    if (may_be_bits)
        HP_TRY(evaluate_integer(program, planned, operand->text, literal.number, &real));
    else if (!hp_parse_real(operand->text, site->size, &real))
        return not_a_real(planned, operand->text);
    uint64_t words[2] = {0};
    HP_ASSERT(site->size <= sizeof words);
    memcpy(words, site->original, site->size);
    store_real(real, words, site->size);
    *values = (hp_values){{.number = words[0]}, {.number = words[1]}};
    return NULL;
}
