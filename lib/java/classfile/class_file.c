#include "java/classfile/class_file.h"

#include <stdlib.h>
#include <string.h>

bool hp_is_class_file(const void *bytes, size_t size) {
    return size >= 4 && memcmp(bytes, "\xca\xfe\xba\xbe", 4) == 0;
}

bool hp_bytes_equal(hp_bytes one, hp_bytes other) {
    return one.size == other.size && (!one.size || memcmp(one.bytes, other.bytes, one.size) == 0);
}

uint32_t hp_java_number(hp_bytes bytes, uint64_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; at + size <= bytes.size && i < size; i++)
        value = value << 8 | bytes.bytes[at + i];
    return value;
}

void hp_java_put(hp_buffer *out, uint64_t value, size_t size) {
    hp_put_integer(out, __builtin_bswap64(value) >> (64 - 8 * size), size);
}

hp_bytes hp_java_take_bytes(hp_java_reader *from, uint64_t size) {
    from->is_valid = from->is_valid && size <= from->rest.size;
    hp_bytes taken = {from->rest.bytes, from->is_valid ? size : 0};
    if (taken.size)
        from->rest = (hp_bytes){from->rest.bytes + size, from->rest.size - size};
    return taken;
}

uint32_t hp_java_take(hp_java_reader *from, size_t size) {
    return hp_java_number(hp_java_take_bytes(from, size), 0, size);
}

hp_bytes hp_constant(const hp_class *class, size_t index) {
    return index < class->pool.count ? class->pool.items[index] : (hp_bytes){0};
}

const char *hp_constant_text(const hp_class *class, size_t index) {
    hp_bytes constant = hp_constant(class, index);
    if (hp_java_number(constant, 0, 1) != HP_CONSTANT_TEXT)
        return NULL;
    if (!class->texts[index])
        class->texts[index] = hp_format(class->arena, "%.*s", (int)constant.size - 3,
                                        (const char *)constant.bytes + 3);
    return class->texts[index];
}

const char *hp_constant_class(const hp_class *class, size_t index) {
    hp_bytes constant = hp_constant(class, index);
    return hp_java_number(constant, 0, 1) == HP_CONSTANT_CLASS
               ? hp_constant_text(class, hp_java_number(constant, 1, 2))
               : NULL;
}

bool hp_constant_reference(const hp_class *class, size_t index, hp_java_reference *reference) {
    static const uint8_t uses[] = {0,
                                   HP_JAVA_GET_FIELD,
                                   HP_JAVA_GET_STATIC,
                                   HP_JAVA_PUT_FIELD,
                                   HP_JAVA_PUT_STATIC,
                                   HP_JAVA_INVOKE_VIRTUAL,
                                   HP_JAVA_INVOKE_STATIC,
                                   HP_JAVA_INVOKE_SPECIAL,
                                   HP_JAVA_INVOKE_SPECIAL,
                                   HP_JAVA_INVOKE_INTERFACE};
    hp_bytes constant = hp_constant(class, index);
    reference->is_handle = hp_java_number(constant, 0, 1) == HP_CONSTANT_METHOD_HANDLE;
    if (reference->is_handle) {
        reference->use = uses[hp_java_number(constant, 1, 1) % sizeof uses];
        constant = hp_constant(class, hp_java_number(constant, 2, 2));
    }
    uint32_t tag = hp_java_number(constant, 0, 1);
    bool is_dynamic = tag == HP_CONSTANT_DYNAMIC || tag == HP_CONSTANT_CALL_SITE;
    hp_bytes pair = hp_constant(class, hp_java_number(constant, 3, 2));
    hp_java_member member = {is_dynamic ? ""
                                        : hp_constant_class(class, hp_java_number(constant, 1, 2)),
                             hp_constant_text(class, hp_java_number(pair, 1, 2)),
                             hp_constant_text(class, hp_java_number(pair, 3, 2))};
    if ((!is_dynamic && (tag < HP_CONSTANT_FIELD || tag > HP_CONSTANT_INTERFACE_METHOD)) ||
        !member.class_name || !member.name || !member.descriptor)
        return false;
    reference->member = member;
    reference->is_interface = tag == HP_CONSTANT_INTERFACE_METHOD;
    return true;
}

size_t hp_bootstrap_constant(const hp_class *class, size_t index, size_t position) {
    size_t entry = hp_java_number(hp_constant(class, index), 1, 2);
    return entry < class->bootstraps.count
               ? hp_java_number(class->bootstraps.items[entry], position ? 2 + 2 * position : 0, 2)
               : 0;
}

static const char *required(hp_java_reader *from, const char *text) {
    from->is_valid = from->is_valid && text;
    return text ? text : "";
}

static hp_error *read_pool(hp_class *class, hp_java_reader *from) {
    /* Each tag's fixed size. A text's bytes follow that; a long or a double takes two indexes. */
    static const uint8_t sizes[] = {0, 2, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};
    size_t count = hp_java_take(from, 2);
    HP_NEW(class->arena, class->texts, count + 1);
    HP_PUSH(class->arena, &class->pool, (hp_bytes){0});
    while (from->is_valid && class->pool.count < count) {
        uint32_t tag = hp_java_number(from->rest, 0, 1);
        uint64_t size = tag < sizeof sizes ? sizes[tag] : 0;
        uint64_t text = tag == HP_CONSTANT_TEXT ? hp_java_number(from->rest, 1, 2) : 0;
        from->is_valid = size > 0;
        HP_PUSH(class->arena, &class->pool, hp_java_take_bytes(from, 1 + size + text));
        if (size == 8)
            HP_PUSH(class->arena, &class->pool, (hp_bytes){0});
    }
    return NULL;
}

hp_error *hp_class_read_attributes(const hp_class *class, hp_java_reader *from,
                                   hp_attributes *attributes) {
    for (size_t count = hp_java_take(from, 2); from->is_valid && count > 0; count--) {
        const char *name = required(from, hp_constant_text(class, hp_java_take(from, 2)));
        hp_bytes contents = hp_java_take_bytes(from, hp_java_take(from, 4));
        HP_PUSH(class->arena, attributes, (hp_attribute){name, contents});
    }
    return NULL;
}

hp_bytes hp_attribute_named(const hp_attributes *attributes, const char *name) {
    HP_EACH (attribute, attributes)
        if (strcmp(attribute->name, name) == 0)
            return attribute->contents;
    return (hp_bytes){0};
}

bool hp_has_code(const hp_class_member *method) {
    return hp_attribute_named(&method->attributes, "Code").size > 0;
}

/* Every pair of bytes is tried as an annotation's type, so that their values need no parsing. */
bool hp_is_intrinsic(const hp_class *class, const hp_class_member *method) {
    hp_bytes annotations = hp_attribute_named(&method->attributes, "RuntimeVisibleAnnotations");
    for (size_t at = 2; at + 4 <= annotations.size; at++) {
        const char *type = hp_constant_text(class, hp_java_number(annotations, at, 2));
        if (type && strncmp(type, "Ljdk/internal/", 14) == 0 && strstr(type, "IntrinsicCandidate;"))
            return true;
    }
    return false;
}

static int compare_members(const void *left, const void *right) {
    const hp_java_member *a = left;
    const hp_java_member *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->descriptor, b->descriptor);
}

static hp_error *read_members(hp_class *class, hp_java_reader *from, hp_class_members *members) {
    for (size_t count = hp_java_take(from, 2); from->is_valid && count > 0; count--) {
        hp_class_member member = {.id.class_name = class->name, .position = members->count};
        member.flags = (uint16_t)hp_java_take(from, 2);
        member.id.name = required(from, hp_constant_text(class, hp_java_take(from, 2)));
        member.id.descriptor = required(from, hp_constant_text(class, hp_java_take(from, 2)));
        HP_TRY(hp_class_read_attributes(class, from, &member.attributes));
        HP_PUSH(class->arena, members, member);
    }
    HP_SORT(members, compare_members);
    return NULL;
}

static hp_error *read_bootstraps(hp_class *class) {
    hp_java_reader from = {hp_attribute_named(&class->attributes, "BootstrapMethods"), true};
    for (size_t count = hp_java_take(&from, 2); from.is_valid && count > 0; count--) {
        uint64_t size = 4 + 2 * (uint64_t)hp_java_number(from.rest, 2, 2);
        HP_PUSH(class->arena, &class->bootstraps, hp_java_take_bytes(&from, size));
    }
    return NULL;
}

hp_error *hp_class_read(hp_arena *arena, hp_bytes file, hp_class *class) {
    *class = (hp_class){.arena = arena, .file = file};
    hp_java_reader from = {file, hp_is_class_file(file.bytes, file.size)};
    hp_java_take(&from, 4);
    class->minor_version = (uint16_t)hp_java_take(&from, 2);
    class->version = (uint16_t)hp_java_take(&from, 2);
    HP_TRY(read_pool(class, &from));
    if (!from.is_valid)
        return hp_refuse("the class file is cut short, or its constants are damaged");
    class->flags = (uint16_t)hp_java_take(&from, 2);
    class->name = required(&from, hp_constant_class(class, hp_java_take(&from, 2)));
    const char *superclass = hp_constant_class(class, hp_java_take(&from, 2));
    HP_PUSH(arena, &class->supertypes, superclass ? superclass : "");
    for (size_t count = hp_java_take(&from, 2); from.is_valid && count > 0; count--)
        HP_PUSH(arena, &class->supertypes,
                required(&from, hp_constant_class(class, hp_java_take(&from, 2))));
    HP_TRY(read_members(class, &from, &class->fields));
    HP_TRY(read_members(class, &from, &class->methods));
    HP_TRY(hp_class_read_attributes(class, &from, &class->attributes));
    HP_TRY(read_bootstraps(class));
    HP_TRY(hp_arena_check(arena));
    return from.is_valid && !from.rest.size ? NULL
                                            : hp_refuse("the class file is cut short, or damaged");
}

const hp_class_member *hp_class_find(const hp_class_members *members, const hp_java_member *id) {
    return members->count ? bsearch(id, members->items, members->count, sizeof(hp_class_member),
                                    compare_members)
                          : NULL;
}

const hp_class_member *hp_class_declared(const hp_class *class, const hp_java_member *id) {
    return hp_class_find(*id->descriptor == '(' ? &class->methods : &class->fields, id);
}
