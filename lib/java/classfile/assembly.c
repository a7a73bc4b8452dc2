#include "java/classfile/assembly.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* No body here needs more of the stack than this, beyond its parameters. */
#define SPARE_STACK 6

typedef struct {
    enum {
        NOTHING,
        NULL_REFERENCE,
        BOOLEAN,
        INTEGER,
        FRACTION,
        STRING
    } kind;
    int64_t integer;
    double fraction;
    const char *string;
} literal_value;

static const struct {
    char type;
    const char *box;
    int64_t lowest, highest;
} primitives[] = {{'Z', "java/lang/Boolean", 0, 1},
                  {'I', "java/lang/Integer", INT32_MIN, INT32_MAX},
                  {'J', "java/lang/Long", INT64_MIN, INT64_MAX},
                  {'D', "java/lang/Double", INT64_MIN, INT64_MAX},
                  {'F', "java/lang/Float", INT64_MIN, INT64_MAX},
                  {'B', "java/lang/Byte", INT8_MIN, INT8_MAX},
                  {'S', "java/lang/Short", INT16_MIN, INT16_MAX},
                  {'C', "java/lang/Character", 0, UINT16_MAX}};

static unsigned variant_for(const char *type) {
    static const char kinds[] = "IJFDL";
    const char *kind = *type ? strchr(kinds, *type == '[' ? 'L' : *type) : NULL;
    return kind ? (unsigned)(kind - kinds) : 0;
}

const char *hp_result_of(const char *descriptor) {
    const char *end = strrchr(descriptor, ')');
    return end ? end + 1 : descriptor;
}

hp_method_body hp_body_for(const hp_class_editor *editor, const char *descriptor, bool is_static) {
    hp_method_body body = hp_empty_body(editor);
    body.max_locals = (size_t)hp_java_argument_slots(descriptor) + !is_static;
    body.max_stack = body.max_locals + SPARE_STACK;
    return body;
}

void hp_put_parameters(hp_buffer *code, const char *descriptor, size_t first_local) {
    hp_strings types = {0};
    if (!hp_java_types(code->arena, descriptor, &types))
        return;
    for (size_t i = 0; i + 1 < types.count; i++) {
        hp_java_put(code, (HP_JAVA_LOAD_LOCAL + variant_for(types.items[i])) << 8 | first_local, 2);
        first_local += (size_t)hp_java_slots(types.items[i]);
    }
}

void hp_put_return(hp_buffer *code, const char *type) {
    hp_java_put(code, *type == 'V' ? HP_JAVA_RETURN_NOTHING : HP_JAVA_RETURN + variant_for(type),
                1);
}

void hp_put_named(hp_class_editor *editor, hp_buffer *code, uint8_t tag, const char *text) {
    hp_java_put(code, HP_JAVA_FAR_CONSTANT, 1);
    hp_java_put(code, hp_editor_named(editor, tag, text), 2);
}

static hp_method_body body_like(const hp_class_editor *editor, const hp_class_member *method) {
    return hp_body_for(editor, method->id.descriptor, method->flags & HP_JAVA_STATIC);
}

hp_error *hp_make_forward(hp_class_editor *editor, const hp_class_member *method,
                          const hp_java_reference *to, bool drops_receiver) {
    hp_method_body body = body_like(editor, method);
    bool has_receiver = !(method->flags & HP_JAVA_STATIC);
    if (has_receiver && !drops_receiver)
        hp_put_parameters(&body.code, "(Ljava/lang/Object;)V", 0);
    hp_put_parameters(&body.code, method->id.descriptor, has_receiver);
    hp_put_use(editor, &body.code, to);
    hp_put_return(&body.code, hp_result_of(method->id.descriptor));
    return hp_editor_set_body(editor, &method->id, method->flags, &body);
}

hp_error *hp_make_throw(hp_class_editor *editor, const hp_class_member *method,
                        const char *class_name, const char *message) {
    hp_method_body body = body_like(editor, method);
    const hp_java_reference constructor = {
        {class_name, "<init>", message ? "(Ljava/lang/String;)V" : "()V"},
        .use = HP_JAVA_INVOKE_SPECIAL};
    hp_java_put(&body.code, HP_JAVA_NEW, 1);
    hp_java_put(&body.code, hp_editor_named(editor, HP_CONSTANT_CLASS, class_name), 2);
    hp_java_put(&body.code, HP_JAVA_DUPLICATE, 1);
    if (message)
        hp_put_named(editor, &body.code, HP_CONSTANT_STRING, message);
    hp_put_use(editor, &body.code, &constructor);
    hp_java_put(&body.code, HP_JAVA_THROW, 1);
    return hp_editor_set_body(editor, &method->id, method->flags, &body);
}

/* A class file holds UTF-16 code units, each encoded by itself, and no zero byte. */
static void put_code_unit(hp_buffer *out, uint32_t unit) {
    if (unit && unit < 0x80)
        hp_java_put(out, unit, 1);
    else if (unit < 0x800)
        hp_java_put(out, 0xc080 | (unit >> 6) << 8 | (unit & 0x3f), 2);
    else
        hp_java_put(out, 0xe08080 | (unit >> 12) << 16 | (unit >> 6 & 0x3f) << 8 | (unit & 0x3f),
                    3);
}

/* Reads one character or escape of a string literal. */
static bool take_character(const char **cursor, uint32_t *character) {
    static const char escapes[] = "ntrbf0\"'\\";
    static const char meanings[] = "\n\t\r\b\f\0\"'\\";
    const uint8_t *at = (const uint8_t *)*cursor;
    const char *escape = *at == '\\' && at[1] ? strchr(escapes, at[1]) : NULL;
    size_t size = *at < 0x80 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    if (*at == '\\' && at[1] == 'u' && strspn(*cursor + 2, "0123456789abcdefABCDEF") >= 4) {
        const char digits[] = {(char)at[2], (char)at[3], (char)at[4], (char)at[5], 0};
        *character = (uint32_t)strtoul(digits, NULL, 16);
        *cursor += 2 + strlen(digits);
        return true;
    }
    if (*at == '\\') {
        *character = escape ? (uint8_t)meanings[escape - escapes] : 0;
        *cursor += 2;
        return escape;
    }
    *character = size == 1 ? *at : *at & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return false;
        *character = *character << 6 | (at[i] & 0x3f);
    }
    *cursor += size;
    return *at && (*at & 0xc0) != 0x80 && *character <= 0x10ffff;
}

static bool parse_string(hp_arena *arena, const char *text, literal_value *value) {
    hp_buffer out = {.arena = arena};
    uint32_t character = 0;
    for (text++; *text != '"';) {
        if (!take_character(&text, &character))
            return false;
        if (character > UINT16_MAX)
            put_code_unit(&out, 0xd7c0 + (character >> 10));
        put_code_unit(&out, character > UINT16_MAX ? 0xdc00 | (character & 0x3ff) : character);
    }
    hp_put(&out, NULL, 1);
    *value = (literal_value){STRING, .string = (const char *)out.bytes};
    return !text[1] && !arena->exhausted;
}

/* strtod would follow the JVM's locale, and its decimal comma. It reads 15e-1 alike in all. */
static bool parse_fraction(hp_arena *arena, const char *text, literal_value *value) {
    static const char digits[] = "0123456789";
    size_t sign = *text == '-' || *text == '+';
    size_t whole = sign + strspn(text + sign, digits);
    const char *decimals = text + whole + (text[whole] == '.');
    size_t count = strspn(decimals, digits);
    char *end = (char *)decimals + count;
    long exponent = *end == 'e' || *end == 'E' ? strtol(end + 1, &end, 10) : 0;
    if (whole + count == sign || labs(exponent) > INT16_MAX ||
        (*end && (!strchr("fFdD", *end) || end[1])))
        return false;
    *value = (literal_value){
        FRACTION, .fraction = strtod(hp_format(arena, "%.*s%.*se%ld", (int)whole, text, (int)count,
                                               decimals, exponent - (long)count),
                                     NULL)};
    return isfinite(value->fraction);
}

static bool parse_literal(hp_arena *arena, const char *text, literal_value *value) {
    char *end = NULL;
    uint32_t character = 0;
    const char *rest = text + 1;
    *value = (literal_value){.kind = *text ? NULL_REFERENCE : NOTHING};
    if (!*text || strcmp(text, "null") == 0)
        return true;
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        *value = (literal_value){BOOLEAN, .integer = *text == 't'};
        return true;
    }
    if (*text == '"')
        return parse_string(arena, text, value);
    if (*text == '\'') {
        bool is_valid = take_character(&rest, &character) && strcmp(rest, "'") == 0;
        *value = (literal_value){INTEGER, .integer = character};
        return is_valid;
    }
    errno = 0;
    int64_t integer = strtoll(text, &end, 0);
    *value = (literal_value){INTEGER, integer, .fraction = (double)integer};
    if (end != text && (!*end || (strchr("lL", *end) && !end[1])))
        return !errno;
    return parse_fraction(arena, text, value);
}

hp_error *hp_check_literal(const char *literal) {
    HP_SCRATCH(scratch);
    literal_value value;
    return parse_literal(&scratch, literal, &value)
               ? NULL
               : hp_refuse("a Java method cannot return %s; write null, true, false, a number, or "
                           "a string in double quotes",
                           literal);
}

static bool is_one_of(const char *type, const char *types) {
    return *type == 'L' && strstr(types, type);
}

/* The row of `primitives` that the result's type takes the value as, or -1. */
static int choose_primitive(const char *type, const literal_value *value) {
    bool is_general = is_one_of(type, "Ljava/lang/Object;Ljava/io/Serializable;") ||
                      (value->kind != BOOLEAN && is_one_of(type, "Ljava/lang/Number;"));
    for (int i = 0; i < (int)HP_COUNT(primitives); i++) {
        size_t length = strlen(primitives[i].box);
        bool is_named = *type == primitives[i].type ||
                        (*type == 'L' && strncmp(type + 1, primitives[i].box, length) == 0 &&
                         type[length + 1] == ';');
        bool fits = value->kind == FRACTION
                        ? primitives[i].type == 'D' ||
                              (primitives[i].type == 'F' && isfinite((float)value->fraction))
                        : (value->kind == BOOLEAN) == (primitives[i].type == 'Z') &&
                              value->integer >= primitives[i].lowest &&
                              value->integer <= primitives[i].highest;
        if ((is_named || is_general) && fits)
            return i;
    }
    return -1;
}

static void put_number(hp_class_editor *editor, hp_buffer *code, char type,
                       const literal_value *value) {
    hp_buffer constant = {.arena = editor->arena};
    float narrow = (float)value->fraction;
    bool is_wide = type == 'J' || type == 'D';
    uint64_t bits = type == 'D'   ? hp_load(&value->fraction, sizeof value->fraction)
                    : type == 'F' ? hp_load(&narrow, sizeof narrow)
                                  : (uint64_t)value->integer;
    hp_java_put(&constant,
                is_wide       ? (type == 'D' ? HP_CONSTANT_DOUBLE : HP_CONSTANT_LONG)
                : type == 'F' ? HP_CONSTANT_FLOAT
                              : HP_CONSTANT_INTEGER,
                1);
    hp_java_put(&constant, bits, is_wide ? 8 : 4);
    hp_java_put(code, is_wide ? HP_JAVA_LONG_CONSTANT : HP_JAVA_FAR_CONSTANT, 1);
    hp_java_put(code, hp_editor_constant(editor, hp_bytes_of(&constant)), 2);
}

/* False if the value does not fit the type. */
static bool put_value(hp_class_editor *editor, hp_buffer *code, const char *type,
                      const literal_value *value) {
    if (value->kind == NOTHING)
        return *type == 'V';
    if (value->kind == NULL_REFERENCE) {
        hp_java_put(code, HP_JAVA_NULL, 1);
        return *type == 'L' || *type == '[';
    }
    if (value->kind == STRING) {
        hp_put_named(editor, code, HP_CONSTANT_STRING, value->string);
        return is_one_of(type, "Ljava/lang/String;Ljava/lang/Object;Ljava/lang/CharSequence;"
                               "Ljava/lang/Comparable;Ljava/io/Serializable;");
    }
    int row = choose_primitive(type, value);
    if (row < 0)
        return false;
    const char *box = primitives[row].box;
    const hp_java_reference boxing = {
        {box, "valueOf", hp_format(editor->arena, "(%c)L%s;", primitives[row].type, box)},
        .use = HP_JAVA_INVOKE_STATIC};
    put_number(editor, code, primitives[row].type, value);
    if (*type == 'L')
        hp_put_use(editor, code, &boxing);
    return true;
}

hp_error *hp_make_return(hp_class_editor *editor, const hp_class_member *method,
                         const char *literal) {
    hp_method_body body = body_like(editor, method);
    const char *type = hp_result_of(method->id.descriptor);
    literal_value value;
    if (!parse_literal(editor->arena, literal, &value) ||
        !put_value(editor, &body.code, type, &value))
        return hp_refuse("%s returns %s, so it cannot return %s",
                         hp_java_place(editor->arena, &method->id),
                         hp_java_type_name(editor->arena, type), *literal ? literal : "nothing");
    hp_put_return(&body.code, type);
    return hp_editor_set_body(editor, &method->id, method->flags, &body);
}
