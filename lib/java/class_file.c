#include "java/class_file.h"

#include "java/constants.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    hp_class *class;
    uint64_t at;
    bool is_valid;
} class_reader;

bool hp_is_class_file(const void *bytes, size_t size) {
    return size >= 4 && memcmp(bytes, "\xca\xfe\xba\xbe", 4) == 0;
}

uint32_t hp_class_number(const hp_class *class, uint64_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; at + size <= class->file.size && i < size; i++)
        value = value << 8 | class->file.bytes[at + i];
    return value;
}

static void skip(class_reader *from, uint64_t size) {
    from->at += size;
    from->is_valid = from->is_valid && from->at <= from->class->file.size;
}

static uint16_t take(class_reader *from) {
    skip(from, 2);
    return (uint16_t)hp_class_number(from->class, from->at - 2, 2);
}

/* Where the constant's contents begin, or 0 unless it has this tag. */
static uint64_t constant_at(const hp_class *class, size_t index, uint32_t tag) {
    uint64_t at = index < class->pool.count ? class->pool.items[index] : 0;
    return at && hp_class_number(class, at, 1) == tag ? at + 1 : 0;
}

static const char *text_at(const hp_class *class, size_t index) {
    uint64_t at = constant_at(class, index, HP_CONSTANT_TEXT);
    if (at && !class->texts[index])
        class->texts[index] = hp_format(class->arena, "%.*s", (int)hp_class_number(class, at, 2),
                                        (const char *)class->file.bytes + at + 2);
    return at ? class->texts[index] : NULL;
}

static const char *class_at(const hp_class *class, size_t index) {
    uint64_t at = constant_at(class, index, HP_CONSTANT_CLASS);
    return at ? text_at(class, hp_class_number(class, at, 2)) : NULL;
}

static const char *required(class_reader *from, const char *text) {
    from->is_valid = from->is_valid && text;
    return text ? text : "";
}

bool hp_class_reference(const hp_class *class, size_t index, hp_java_member *member) {
    uint64_t at = constant_at(class, index, HP_CONSTANT_FIELD) |
                  constant_at(class, index, HP_CONSTANT_METHOD) |
                  constant_at(class, index, HP_CONSTANT_INTERFACE_METHOD);
    uint64_t pair =
        at ? constant_at(class, hp_class_number(class, at + 2, 2), HP_CONSTANT_NAME_AND_TYPE) : 0;
    if (!pair)
        return false;
    *member = (hp_java_member){class_at(class, hp_class_number(class, at, 2)),
                               text_at(class, hp_class_number(class, pair, 2)),
                               text_at(class, hp_class_number(class, pair + 2, 2))};
    return member->class_name && member->name && member->descriptor;
}

static hp_error *read_pool(class_reader *from) {
    /* Each tag's fixed size. A text's bytes follow that; a long or a double takes two indexes. */
    static const uint8_t sizes[] = {0, 2, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};
    hp_class *class = from->class;
    size_t count = take(from);
    HP_NEW(class->arena, class->texts, count + 1);
    HP_PUSH(class->arena, &class->pool, 0);
    while (from->is_valid && class->pool.count < count) {
        uint32_t tag = hp_class_number(class, from->at, 1);
        uint64_t size = tag < sizeof sizes ? sizes[tag] : 0;
        from->is_valid = size > 0;
        HP_PUSH(class->arena, &class->pool, (uint32_t)from->at);
        if (size == 8)
            HP_PUSH(class->arena, &class->pool, 0);
        skip(from,
             1 + size + (tag == HP_CONSTANT_TEXT ? hp_class_number(class, from->at + 1, 2) : 0));
    }
    class->pool_end = from->at;
    return NULL;
}

/* Looks for @IntrinsicCandidate. Every pair of bytes is tried as an annotation's type index, so
 * that the annotations' values need no parsing. */
static bool marks_intrinsic(const hp_class *class, hp_range annotations) {
    for (uint64_t at = annotations.start + 2; at + 4 <= annotations.end; at++) {
        const char *type = text_at(class, hp_class_number(class, at, 2));
        if (type && strncmp(type, "Ljdk/internal/", 14) == 0 && strstr(type, "IntrinsicCandidate;"))
            return true;
    }
    return false;
}

static void read_attributes(class_reader *from, hp_class_member *member) {
    const hp_class *class = from->class;
    for (size_t count = take(from); from->is_valid && count > 0; count--) {
        uint64_t start = from->at;
        const char *name = required(from, text_at(class, take(from)));
        hp_range contents = hp_span(from->at + 4, hp_class_number(class, from->at, 4));
        skip(from, 4 + hp_size(contents));
        if (strcmp(name, "Code") == 0) {
            member->attribute = (hp_range){start, contents.end};
            member->code =
                hp_span(contents.start + 8, hp_class_number(class, contents.start + 4, 4));
            from->is_valid = from->is_valid && hp_covers(contents, member->code);
        } else if (from->is_valid && strcmp(name, "RuntimeVisibleAnnotations") == 0) {
            member->is_intrinsic = marks_intrinsic(class, contents);
        }
    }
}

static int compare_members(const void *left, const void *right) {
    const hp_java_member *a = left;
    const hp_java_member *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->descriptor, b->descriptor);
}

static hp_error *read_members(class_reader *from, hp_class_members *members) {
    hp_class *class = from->class;
    for (size_t count = take(from); from->is_valid && count > 0; count--) {
        hp_class_member member = {.id.class_name = class->name, .flags = take(from)};
        member.id.name = required(from, text_at(class, take(from)));
        member.id.descriptor = required(from, text_at(class, take(from)));
        read_attributes(from, &member);
        HP_PUSH(class->arena, members, member);
    }
    HP_SORT(members, compare_members);
    return NULL;
}

hp_error *hp_class_read(hp_arena *arena, hp_bytes file, hp_class *class) {
    *class = (hp_class){.arena = arena, .file = file};
    class_reader from = {class, 6,
                         hp_is_class_file(file.bytes, file.size) && file.size <= UINT32_MAX};
    class->version = take(&from);
    HP_TRY(read_pool(&from));
    if (!from.is_valid)
        return hp_refuse("the class file is cut short, or its constants are damaged");
    class->flags = take(&from);
    class->name = required(&from, class_at(class, take(&from)));
    const char *superclass = class_at(class, take(&from));
    HP_PUSH(arena, &class->supertypes, superclass ? superclass : "");
    for (size_t count = take(&from); from.is_valid && count > 0; count--)
        HP_PUSH(arena, &class->supertypes, required(&from, class_at(class, take(&from))));
    HP_TRY(read_members(&from, &class->fields));
    HP_TRY(read_members(&from, &class->methods));
    read_attributes(&from, &(hp_class_member){0});
    HP_TRY(hp_arena_check(arena));
    return from.is_valid && from.at == file.size
               ? NULL
               : hp_refuse("the class file is cut short, or damaged");
}

const hp_class_member *hp_class_find(const hp_class_members *members, const hp_java_member *id) {
    return members->count ? bsearch(id, members->items, members->count, sizeof(hp_class_member),
                                    compare_members)
                          : NULL;
}
