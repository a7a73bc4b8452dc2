#include "java/classfile/editor.h"

#include <string.h>

static uint32_t *bucket_of(hp_class_editor *editor, hp_bytes constant) {
    size_t sum = 0;
    for (size_t i = 0; i < constant.size; i++)
        sum = sum * 31 + constant.bytes[i];
    return &editor->buckets[sum % HP_EDITOR_BUCKETS];
}

static hp_error *append_constant(hp_class_editor *editor, hp_bytes constant) {
    uint32_t *bucket = bucket_of(editor, constant);
    HP_PUSH(editor->arena, &editor->pool, (hp_pooled){constant, *bucket});
    *bucket = constant.size ? (uint32_t)editor->pool.count - 1 : *bucket;
    return NULL;
}

static int compare_positions(const void *a, const void *b) {
    return hp_compare(((const hp_class_member *)a)->position,
                      ((const hp_class_member *)b)->position);
}

static hp_error *copy_attributes(hp_arena *arena, hp_attributes from, hp_attributes *to) {
    *to = (hp_attributes){0};
    HP_EACH (attribute, &from)
        HP_PUSH(arena, to, *attribute);
    return NULL;
}

static hp_error *copy_members(hp_arena *arena, const hp_class_members *from, hp_class_members *to) {
    HP_EACH (member, from) {
        hp_class_member copy = *member;
        HP_TRY(copy_attributes(arena, member->attributes, &copy.attributes));
        HP_PUSH(arena, to, copy);
    }
    HP_SORT(to, compare_positions);
    return NULL;
}

hp_error *hp_editor_open(const hp_class *class, hp_class_editor **editor) {
    hp_arena *arena = class->arena;
    hp_class_editor *made = NULL;
    HP_NEW(arena, made, 1);
    *made = (hp_class_editor){arena, class->minor_version, class->version, class->flags,
                              .name = class->name};
    HP_EACH (name, &class->supertypes)
        HP_PUSH(arena, &made->supertypes, *name);
    HP_EACH (constant, &class->pool)
        HP_TRY(append_constant(made, *constant));
    HP_EACH (entry, &class->bootstraps)
        HP_PUSH(arena, &made->bootstraps, *entry);
    HP_TRY(copy_members(arena, &class->fields, &made->fields));
    HP_TRY(copy_members(arena, &class->methods, &made->methods));
    HP_TRY(copy_attributes(arena, class->attributes, &made->attributes));
    *editor = made;
    return NULL;
}

hp_error *hp_editor_new(hp_arena *arena, const char *name, uint16_t version,
                        hp_class_editor **editor) {
    hp_class empty = {arena, .version = version, .flags = HP_JAVA_PUBLIC | HP_JAVA_SYNTHETIC,
                      .name = name};
    HP_PUSH(arena, &empty.supertypes, "java/lang/Object");
    HP_PUSH(arena, &empty.pool, (hp_bytes){0});
    return hp_editor_open(&empty, editor);
}

uint16_t hp_editor_constant(hp_class_editor *editor, hp_bytes constant) {
    for (uint32_t at = *bucket_of(editor, constant); at; at = editor->pool.items[at].next)
        if (hp_bytes_equal(editor->pool.items[at].bytes, constant))
            return (uint16_t)at;
    size_t index = editor->pool.count;
    uint32_t tag = hp_java_number(constant, 0, 1);
    hp_buffer copy = {.arena = editor->arena};
    hp_put(&copy, constant.bytes, constant.size);
    hp_ignore(append_constant(editor, hp_bytes_of(&copy)));
    if (tag == HP_CONSTANT_LONG || tag == HP_CONSTANT_DOUBLE)
        hp_ignore(append_constant(editor, (hp_bytes){0}));
    return (uint16_t)index;
}

uint16_t hp_editor_text(hp_class_editor *editor, const char *text) {
    HP_SCRATCH(scratch);
    hp_buffer out = {.arena = &scratch};
    hp_java_put(&out, HP_CONSTANT_TEXT, 1);
    hp_java_put(&out, strlen(text), 2);
    hp_put(&out, text, strlen(text));
    editor->overflows = editor->overflows || strlen(text) > UINT16_MAX;
    editor->arena->exhausted = editor->arena->exhausted || scratch.exhausted;
    return hp_editor_constant(editor, hp_bytes_of(&out));
}

void hp_editor_overwrite(hp_class_editor *editor, size_t index, uint16_t other) {
    if (other < editor->pool.count)
        editor->pool.items[index].bytes = editor->pool.items[other].bytes;
}

/* A constant whose tag is followed by one big-endian number. */
static uint16_t packed(hp_class_editor *editor, uint8_t tag, uint32_t value, size_t size) {
    uint8_t bytes[5] = {tag};
    for (size_t i = 0; i < size; i++)
        bytes[size - i] = (uint8_t)(value >> 8 * i);
    return hp_editor_constant(editor, (hp_bytes){bytes, 1 + size});
}

uint16_t hp_editor_named(hp_class_editor *editor, uint8_t tag, const char *text) {
    return packed(editor, tag, hp_editor_text(editor, text), 2);
}

static uint16_t with_name_and_type(hp_class_editor *editor, uint8_t tag, uint32_t first,
                                   const hp_java_member *member) {
    uint32_t name = hp_editor_text(editor, member->name);
    uint32_t type = hp_editor_text(editor, member->descriptor);
    return packed(editor, tag,
                  first << 16 | packed(editor, HP_CONSTANT_NAME_AND_TYPE, name << 16 | type, 4), 4);
}

uint16_t hp_editor_reference(hp_class_editor *editor, const hp_java_reference *reference) {
    /* The kinds of method handle, for the bytecodes from getstatic to invokeinterface. */
    static const uint8_t kinds[] = {2, 4, 1, 3, 5, 7, 6, 9};
    const uint8_t constructor_kind = 8;
    const hp_java_member *member = &reference->member;
    uint8_t tag = *member->descriptor != '(' ? HP_CONSTANT_FIELD
                  : reference->is_interface  ? HP_CONSTANT_INTERFACE_METHOD
                                             : HP_CONSTANT_METHOD;
    uint16_t index = with_name_and_type(
        editor, tag, hp_editor_named(editor, HP_CONSTANT_CLASS, member->class_name), member);
    if (!reference->is_handle)
        return index;
    uint32_t kind = *member->name == '<'
                        ? constructor_kind
                        : kinds[(uint8_t)(reference->use - HP_JAVA_GET_STATIC) % sizeof kinds];
    return packed(editor, HP_CONSTANT_METHOD_HANDLE, kind << 16 | index, 3);
}

static hp_error *add_bootstrap(hp_class_editor *editor, hp_bytes entry, uint32_t *position) {
    *position = 0;
    while (*position < editor->bootstraps.count &&
           !hp_bytes_equal(editor->bootstraps.items[*position], entry))
        ++*position;
    if (*position == editor->bootstraps.count)
        HP_PUSH(editor->arena, &editor->bootstraps, entry);
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static hp_error *import(hp_class_editor *editor, const hp_class *from, size_t index,
                        const hp_relinker *relinker, int depth, uint16_t *imported) {
    hp_bytes constant = hp_constant(from, index);
    uint8_t tag = (uint8_t)hp_java_number(constant, 0, 1);
    hp_java_reference reference = {0};
    const char *text = hp_constant_text(from, hp_java_number(constant, 1, 2));
    bool is_reference = hp_constant_reference(from, index, &reference);
    if (tag && tag <= HP_CONSTANT_DOUBLE) {
        *imported = hp_editor_constant(editor, constant);
    } else if (is_reference && *reference.member.class_name) {
        HP_TRY(hp_relink(relinker, &reference));
        *imported = hp_editor_reference(editor, &reference);
    } else if (is_reference && depth < HP_MAX_CONSTANT_DEPTH) {
        hp_buffer entry = {.arena = editor->arena};
        size_t count = 0;
        uint32_t position = 0;
        while (hp_bootstrap_constant(from, index, count + 1))
            count++;
        for (size_t i = 0; i <= count; i++) {
            HP_TRY(import(editor, from, hp_bootstrap_constant(from, index, i), relinker, depth + 1,
                          imported));
            hp_java_put(&entry, i ? *imported : (size_t)*imported << 16 | count, i ? 2 : 4);
        }
        HP_TRY(add_bootstrap(editor, hp_bytes_of(&entry), &position));
        *imported = with_name_and_type(editor, tag, position, &reference.member);
    } else if (text && constant.size == 3) {
        *imported = hp_editor_named(editor, tag, text);
    } else {
        return hp_refuse("a constant of %s is damaged", hp_java_dotted(editor->arena, from->name));
    }
    return NULL;
}

hp_error *hp_editor_import(hp_class_editor *editor, const hp_class *from, size_t index,
                           const hp_relinker *relinker, uint16_t *imported) {
    return import(editor, from, index, relinker, 0, imported);
}

hp_error *hp_editor_member(hp_class_editor *editor, const hp_java_member *id, uint16_t flags,
                           hp_class_member **member) {
    hp_class_members *members = *id->descriptor == '(' ? &editor->methods : &editor->fields;
    HP_EACH (one, members) {
        *member = one;
        if (strcmp(one->id.name, id->name) == 0 && strcmp(one->id.descriptor, id->descriptor) == 0)
            return NULL;
    }
    HP_PUSH(editor->arena, members, (hp_class_member){*id, .flags = flags});
    *member = &members->items[members->count - 1];
    return NULL;
}

hp_error *hp_editor_set(hp_class_editor *editor, hp_attributes *attributes, const char *name,
                        hp_bytes contents) {
    size_t kept = 0;
    HP_EACH (attribute, attributes)
        if (strcmp(attribute->name, name) != 0)
            attributes->items[kept++] = *attribute;
    attributes->count = kept;
    if (contents.bytes)
        HP_PUSH(editor->arena, attributes, (hp_attribute){name, contents});
    return NULL;
}

void hp_editor_put_attributes(hp_class_editor *editor, hp_buffer *out,
                              const hp_attributes *attributes) {
    hp_java_put(out, attributes->count, 2);
    HP_EACH (attribute, attributes) {
        hp_java_put(out, hp_editor_text(editor, attribute->name), 2);
        hp_java_put(out, attribute->contents.size, 4);
        hp_put(out, attribute->contents.bytes, attribute->contents.size);
    }
}

hp_method_body hp_empty_body(const hp_class_editor *editor) {
    return (hp_method_body){.code.arena = editor->arena, .handlers.arena = editor->arena};
}

void hp_put_use(hp_class_editor *editor, hp_buffer *code, const hp_java_reference *reference) {
    hp_java_put(code, reference->use, 1);
    hp_java_put(code, hp_editor_reference(editor, reference), 2);
    if (reference->use == HP_JAVA_INVOKE_INTERFACE)
        hp_java_put(code, (size_t)(1 + hp_java_argument_slots(reference->member.descriptor)) << 8,
                    2);
}

hp_error *hp_editor_set_body(hp_class_editor *editor, const hp_java_member *id, uint16_t flags,
                             const hp_method_body *body) {
    const size_t handler_size = 8;
    hp_buffer out = {.arena = editor->arena};
    hp_class_member *method = NULL;
    if (body->code.size > UINT16_MAX)
        return hp_refuse("%s would be too long for a class file", hp_java_place(editor->arena, id));
    hp_java_put(&out, body->max_stack, 2);
    hp_java_put(&out, body->max_locals, 2);
    hp_java_put(&out, body->code.size, 4);
    hp_put(&out, body->code.bytes, body->code.size);
    hp_java_put(&out, body->handlers.size / handler_size, 2);
    hp_put(&out, body->handlers.bytes, body->handlers.size);
    hp_editor_put_attributes(editor, &out, &body->attributes);
    HP_TRY(hp_editor_member(editor, id, flags, &method));
    return hp_editor_set(editor, &method->attributes, "Code", hp_bytes_of(&out));
}

static void put_members(hp_class_editor *editor, hp_buffer *out, const hp_class_members *members) {
    hp_java_put(out, members->count, 2);
    HP_EACH (member, members) {
        hp_java_put(out, member->flags, 2);
        hp_java_put(out, hp_editor_text(editor, member->id.name), 2);
        hp_java_put(out, hp_editor_text(editor, member->id.descriptor), 2);
        hp_editor_put_attributes(editor, out, &member->attributes);
    }
}

/* All that follows the constants. Writing it may still add some. */
static hp_error *put_rest(hp_class_editor *editor, hp_buffer *out) {
    hp_buffer bootstraps = {.arena = editor->arena};
    hp_java_put(out, editor->flags, 2);
    hp_java_put(out, hp_editor_named(editor, HP_CONSTANT_CLASS, editor->name), 2);
    HP_EACH (name, &editor->supertypes) {
        hp_java_put(out, **name ? hp_editor_named(editor, HP_CONSTANT_CLASS, *name) : 0, 2);
        if (name == editor->supertypes.items)
            hp_java_put(out, editor->supertypes.count - 1, 2);
    }
    put_members(editor, out, &editor->fields);
    put_members(editor, out, &editor->methods);
    if (editor->bootstraps.count)
        hp_java_put(&bootstraps, editor->bootstraps.count, 2);
    HP_EACH (entry, &editor->bootstraps)
        hp_put(&bootstraps, entry->bytes, entry->size);
    HP_TRY(
        hp_editor_set(editor, &editor->attributes, "BootstrapMethods", hp_bytes_of(&bootstraps)));
    hp_editor_put_attributes(editor, out, &editor->attributes);
    return NULL;
}

hp_error *hp_editor_write(hp_class_editor *editor, hp_bytes *file) {
    hp_buffer rest = {.arena = editor->arena};
    hp_buffer out = {.arena = editor->arena};
    HP_TRY(put_rest(editor, &rest));
    if (editor->overflows || editor->pool.count > UINT16_MAX)
        return hp_refuse("%s has no room for the constants that the patch needs",
                         hp_java_dotted(editor->arena, editor->name));
    hp_put(&out, "\xca\xfe\xba\xbe", 4);
    hp_java_put(&out, editor->minor_version, 2);
    hp_java_put(&out, editor->version, 2);
    hp_java_put(&out, editor->pool.count, 2);
    HP_EACH (constant, &editor->pool)
        hp_put(&out, constant->bytes.bytes, constant->bytes.size);
    hp_put(&out, rest.bytes, rest.size);
    *file = hp_bytes_of(&out);
    return hp_arena_check(editor->arena);
}
