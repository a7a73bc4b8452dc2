#include "java/classfile/names.h"

#include "base/buffer.h"

#include <fnmatch.h>
#include <string.h>

int hp_compare_members(const hp_java_member *one, const hp_java_member *other) {
    int order = strcmp(one->class_name, other->class_name);
    order = order ? order : strcmp(one->name, other->name);
    return order ? order : strcmp(one->descriptor, other->descriptor);
}

static char *trimmed(hp_arena *arena, const char *text, size_t length) {
    static const char blanks[] = " \t\r\n";
    for (; length && strchr(blanks, *text); length--)
        text++;
    while (length && strchr(blanks, text[length - 1]))
        length--;
    char *copy = hp_allocate(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

static const char *after_prefix(const char *text) {
    text += strspn(text, " \t");
    return strncasecmp(text, HP_JAVA_PREFIX, strlen(HP_JAVA_PREFIX)) == 0
               ? text + strlen(HP_JAVA_PREFIX)
               : NULL;
}

bool hp_is_java_place(const char *text) {
    const char *rest = after_prefix(text);
    const char *colon = rest ? strchr(rest, ':') : NULL;
    return rest && strpbrk(rest, ".#:") &&
           (!colon || colon[1] == ':' || colon[1] == '(' || strstr(rest, ".java:"));
}

static char *swapped(hp_arena *arena, const char *text, size_t length, char from, char to) {
    char *copy = trimmed(arena, text, length);
    for (char *at = copy; at && (at = strchr(at, from));)
        *at = to;
    return copy;
}

/* Keeps the type of a parameter as it stands in source: List[] of `final List<T>... lists`. */
static void put_type(hp_buffer *out, const char **cursor) {
    const char *at = *cursor + strspn(*cursor, " \t");
    bool is_name = false;
    at += strncmp(at, "final ", 6) == 0 ? 5 + strspn(at + 5, " ") : 0;
    for (int depth = 0; *at && (depth || !strchr(",)", *at)); at++) {
        depth += (*at == '<') - (*at == '>');
        if (!depth && strncmp(at, "...", 3) == 0) {
            hp_put(out, "[]", 2);
            at += 2;
            is_name = true;
        } else if (!depth && strchr(" \t>", *at)) {
            is_name = is_name || *at != '>';
        } else if (!depth && (!is_name || strchr("[]", *at))) {
            hp_put(out, at, 1);
        }
    }
    *cursor = at;
}

/* A stack trace has the file and the line where a signature would be. */
static const char *plain_signature(hp_arena *arena, const char *typed) {
    hp_buffer out = {.arena = arena};
    if (!typed || !*typed || typed[strlen(typed) - 1] != ')')
        return typed;
    if (strstr(typed, ".java:"))
        return "";
    while (*typed && *typed != ')') {
        hp_put(&out, typed++, 1);
        put_type(&out, &typed);
    }
    hp_put(&out, typed, strlen(typed) + 1);
    return arena->exhausted ? NULL : (const char *)out.bytes;
}

/* Javadoc writes Cart#total, the JVM's logs Cart::total, and javap Cart.total:(I)I. */
hp_error *hp_parse_java_place(hp_arena *arena, const char *text, hp_java_member *method) {
    const char *start = after_prefix(text);
    const char *signature = start + strcspn(start, "(");
    const char *end = signature - (*signature && signature > start && signature[-1] == ':');
    const char *name = end;
    while (name > start && !strchr(".#:", name[-1]))
        name--;
    const char *class_end = name;
    while (class_end > start && strchr(".#:", class_end[-1]))
        class_end--;
    *method =
        (hp_java_member){swapped(arena, start, (size_t)(class_end - start), '.', '/'),
                         trimmed(arena, name, (size_t)(end - name)),
                         plain_signature(arena, trimmed(arena, signature, strlen(signature)))};
    if (!method->class_name || !method->name || !method->descriptor)
        return hp_out_of_memory();
    if (!*method->class_name || !*method->name)
        return hp_refuse("\"%s\" is not a Java method; write java:com.acme.Cart.total, or with its "
                         "signature java:com.acme.Cart.total(I)I",
                         text);
    if (strchr(hp_java_simple_name(method->class_name), '*') || strchr(method->name, '*'))
        return hp_refuse("in \"%s\", only the package may have a *, as in java:*.acme.Cart.total",
                         text);
    return NULL;
}

const char *hp_java_dotted(hp_arena *arena, const char *class_name) {
    const char *dotted = swapped(arena, class_name, strlen(class_name), '/', '.');
    return dotted ? dotted : "";
}

const char *hp_java_slashed(hp_arena *arena, const char *class_name) {
    const char *slashed = swapped(arena, class_name, strlen(class_name), '.', '/');
    return slashed ? slashed : "";
}

const char *hp_java_place(hp_arena *arena, const hp_java_member *member) {
    HP_SCRATCH(scratch);
    return hp_format(arena, HP_JAVA_PREFIX "%s%s%s%s", hp_java_dotted(&scratch, member->class_name),
                     *member->name ? "." : "", member->name, member->descriptor);
}

const char *hp_java_type_name(hp_arena *arena, const char *type) {
    static const char letters[] = "BCDFIJSZV";
    static const char *const words[] = {"byte", "char",  "double",  "float", "int",
                                        "long", "short", "boolean", "void"};
    size_t dimensions = strspn(type, "[");
    const char *element = type + dimensions;
    const char *letter = *element ? strchr(letters, *element) : NULL;
    const char *name =
        letter ? words[letter - letters]
               : hp_java_dotted(arena,
                                hp_format(arena, "%.*s", (int)strcspn(element + !!*element, ";"),
                                          element + !!*element));
    while (dimensions--)
        name = hp_format(arena, "%s[]", name);
    return name;
}

static hp_error *add_type(hp_arena *arena, const char **cursor, hp_strings *types) {
    const size_t most_dimensions = 255;
    const char *start = *cursor;
    const char *element = start + strspn(start, "[");
    const char *last = *element == 'L' ? strchr(element, ';') : element;
    if (!last || !*last || !strchr(";BCDFIJSZV", *last) || *element == ';' ||
        (size_t)(element - start) > most_dimensions)
        return hp_refuse("malformed");
    HP_PUSH(arena, types, hp_format(arena, "%.*s", (int)(last + 1 - start), start));
    *cursor = last + 1;
    return NULL;
}

bool hp_java_types(hp_arena *arena, const char *descriptor, hp_strings *types) {
    if (*descriptor++ != '(')
        return false;
    while (*descriptor != ')')
        if (!hp_succeeded(add_type(arena, &descriptor, types)))
            return false;
    descriptor++;
    return hp_succeeded(add_type(arena, &descriptor, types)) && !*descriptor;
}

/* Packages may be left out: String names java.lang.String, and Map.Entry java.util.Map$Entry. */
static bool names_type(hp_arena *arena, const char *typed, size_t length, const char *type) {
    const char *name = hp_java_type_name(arena, type);
    const char *full = swapped(arena, name, strlen(name), '$', '.');
    const char *given = swapped(arena, typed, length, '$', '.');
    if (!full || !given || !*given || strlen(given) > strlen(full))
        return false;
    const char *tail = full + strlen(full) - strlen(given);
    return strcmp(tail, given) == 0 && (tail == full || tail[-1] == '.');
}

bool hp_java_descriptor_matches(const char *typed, const char *descriptor) {
    HP_SCRATCH(scratch);
    hp_strings types = {0};
    size_t length = strlen(typed);
    const char *slashed = swapped(&scratch, typed, length, '.', '/');
    if (!length || !slashed || strcmp(slashed, descriptor) == 0)
        return slashed;
    if (typed[length - 1] != ')' || !hp_java_types(&scratch, descriptor, &types))
        return false;
    if (strncmp(slashed, descriptor, length) == 0)
        return true;
    const char *at = typed;
    for (size_t i = 0; i + 1 < types.count; i++) {
        size_t size = strcspn(at + 1, ",)");
        if (*at == ')' || !names_type(&scratch, at + 1, size, types.items[i]))
            return false;
        at += 1 + size;
    }
    return strcmp(at, ")") == 0;
}

int hp_java_slots(const char *type) {
    return *type == 'V' ? 0 : *type == 'J' || *type == 'D' ? 2 : 1;
}

int hp_java_argument_slots(const char *descriptor) {
    HP_SCRATCH(scratch);
    hp_strings types = {0};
    int slots = 0;
    if (hp_java_types(&scratch, descriptor, &types))
        for (size_t i = 0; i + 1 < types.count; i++)
            slots += hp_java_slots(types.items[i]);
    return slots;
}

const char *hp_java_class_of(hp_arena *arena, const char *type) {
    type += strspn(type, "[");
    return *type == 'L' ? hp_format(arena, "%.*s", (int)strcspn(type + 1, ";"), type + 1) : NULL;
}

const char *hp_java_with_receiver(hp_arena *arena, const char *class_name, const char *descriptor) {
    return hp_format(arena, "(L%s;%s", class_name, descriptor + (*descriptor == '('));
}

const char *hp_java_simple_name(const char *class_name) {
    const char *slash = strrchr(class_name, '/');
    return slash ? slash + 1 : class_name;
}

bool hp_java_same_package(const char *one, const char *other) {
    ptrdiff_t length = hp_java_simple_name(one) - one;
    return length == hp_java_simple_name(other) - other && strncmp(one, other, (size_t)length) == 0;
}

bool hp_java_class_matches(const char *typed, const char *class_name) {
    if (!strchr(typed, '*'))
        return strcmp(typed, class_name) == 0;
    return fnmatch(typed, class_name, 0) == 0 ||
           (strncmp(typed, "*/", 2) == 0 && fnmatch(typed + 2, class_name, 0) == 0);
}
