#include "program/place_name.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_PLACE_LENGTH = 4096
};

char *hp_trimmed(hp_arena *arena, const char *text, size_t length) {
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    while (length && isspace((unsigned char)*text)) {
        text++;
        length--;
    }
    char *copy = hp_allocate(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

static bool is_hex(const char *text) {
    return text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
}

bool hp_parse_integer(const char *text, int64_t *value) {
    static const char digits[] = "0123456789abcdef";
    bool negative = *text == '-';
    text += negative || *text == '+';
    size_t base = is_hex(text) ? 16 : 10;
    text += base == 16 ? 2 : 0;
    uint64_t magnitude = 0;
    if (!isxdigit((unsigned char)*text))
        return false;
    for (; *text; text++) {
        const char *digit = memchr(digits, tolower((unsigned char)*text), base);
        if (*text == '_' && text[1])
            continue;
        if (!digit || __builtin_mul_overflow(magnitude, base, &magnitude) ||
            __builtin_add_overflow(magnitude, digit - digits, &magnitude))
            return false;
    }
    if (negative && magnitude > (uint64_t)INT64_MAX + 1)
        return false;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

/* A colon that is neither half of :: nor within brackets, as in f[abi:cxx11]. */
static const char *find_separator(const char *text) {
    int depth = 0;
    for (const char *at = text; *at; at++) {
        if (*at == '[' || *at == ']')
            depth += *at == '[' ? 1 : -1;
        else if (*at == ':' && at[1] == ':')
            at++;
        else if (*at == ':' && depth <= 0)
            return at;
    }
    return NULL;
}

static hp_error *malformed(const hp_place_name *name, const char *why) {
    return hp_refuse("\"%s\" is not a place: %s; write [MODULE:][FILE:]SYMBOL[+OFFSET] or "
                     "[MODULE:]0xADDRESS",
                     name->text, why);
}

hp_error *hp_take_offset(hp_arena *arena, char *text, hp_place_name *name) {
    char *plus = strrchr(text, '+');
    const char *number = plus ? hp_trimmed(arena, plus + 1, strlen(plus + 1)) : NULL;
    int64_t offset = 0;
    if (!number || !isdigit((unsigned char)*number))
        return NULL;
    if (!hp_parse_integer(number, &offset) || offset < 0)
        return malformed(name, "its offset is not a number (hex begins with 0x)");
    name->has_offset = true;
    name->offset = (uint64_t)offset;
    *plus = 0;
    return NULL;
}

static hp_error *take_subject(char *subject, hp_place_name *name) {
    int64_t address = 0;
    if (isdigit((unsigned char)*subject)) {
        if (!is_hex(subject) || !hp_parse_integer(subject, &address))
            return malformed(name, "an address is hex, and begins with 0x");
        name->address = (uint64_t)address;
        return NULL;
    }
    char *at = strchr(subject, '@');
    if (at) {
        const char *version = at + strspn(at, "@");
        name->is_import = strcasecmp(version, "got") == 0 || strcasecmp(version, "plt") == 0;
        name->version = name->is_import ? NULL : version;
        *at = 0;
    }
    name->symbol = subject;
    return *subject ? NULL : malformed(name, "it names no symbol");
}

hp_error *hp_parse_native_place(hp_arena *arena, const char *text, hp_place_name *name) {
    size_t length = strlen(text);
    if (length > MAX_PLACE_LENGTH)
        return hp_refuse("a place is longer than %d bytes", MAX_PLACE_LENGTH);
    const char *clean = hp_trimmed(arena, text, length);
    if (!clean)
        return hp_out_of_memory();
    /* objdump and gdb print a place in angle brackets. */
    length = strlen(clean);
    if (length > 2 && clean[0] == '<' && clean[length - 1] == '>')
        clean = hp_format(arena, "%.*s", (int)length - 2, clean + 1);
    *name = (hp_place_name){.text = clean};
    for (const char *colon = NULL; (colon = find_separator(clean)); clean = colon + 1) {
        if (colon == clean || name->qualifier_count == HP_COUNT(name->qualifiers))
            return malformed(name, "it has a colon too many");
        name->qualifiers[name->qualifier_count++] =
            hp_trimmed(arena, clean, (size_t)(colon - clean));
    }
    char *rest = hp_trimmed(arena, clean, strlen(clean));
    if (!rest)
        return hp_out_of_memory();
    HP_TRY(hp_take_offset(arena, rest, name));
    char *subject = hp_trimmed(arena, rest, strlen(rest));
    if (!subject)
        return hp_out_of_memory();
    HP_TRY(hp_arena_check(arena));
    return take_subject(subject, name);
}

/* The names of generated code may hold any character, so what follows jit: is not parsed. */
hp_error *hp_parse_place(hp_arena *arena, const char *text, hp_place_name *name) {
    static const char prefix[] = "jit:";
    const char *start = text + strspn(text, " \t");
    if (strncasecmp(start, prefix, sizeof prefix - 1) != 0 || start[sizeof prefix - 1] == ':' ||
        strlen(text) > MAX_PLACE_LENGTH)
        return hp_parse_native_place(arena, text, name);
    *name = (hp_place_name){.text = hp_trimmed(arena, start, strlen(start)),
                            .generated = hp_trimmed(arena, start + sizeof prefix - 1,
                                                    strlen(start) + 1 - sizeof prefix)};
    return name->text && name->generated ? NULL : hp_out_of_memory();
}
