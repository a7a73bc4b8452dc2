#include "java/classfile/spelling.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_ANNOTATION_DEPTH = 16,
    MAX_SPELLING = 16 << 20
};

typedef struct {
    const hp_class *class;
    const hp_relinker *relinker;
    hp_buffer out;
} speller;

static void put_number(speller *self, uint64_t number) {
    char digits[24];
    hp_put(&self->out, digits, (size_t)snprintf(digits, sizeof digits, " %lx", number));
}

/* No text in a class file has the byte 0xff, so it ends one without doubt. */
static void put_text(speller *self, const char *text) {
    hp_put(&self->out, text ? text : "", text ? strlen(text) : 0);
    hp_put(&self->out, "\xff", 1);
}

static void put_bytes(speller *self, hp_bytes bytes, hp_range part) {
    for (uint64_t at = part.start; at < part.end; at++)
        put_number(self, hp_java_number(bytes, at, 1));
}

static const char *finish(speller *self) {
    hp_put(&self->out, NULL, 1);
    return self->class->arena->exhausted ? "" : (const char *)self->out.bytes;
}

/* A call of a private method is invokespecial before Java 11, and invokevirtual since. */
static uint8_t plain_use(const hp_class *class, const hp_java_reference *reference) {
    const hp_class_member *own = strcmp(reference->member.class_name, class->name) == 0
                                     ? hp_class_find(&class->methods, &reference->member)
                                     : NULL;
    return own && own->flags & HP_JAVA_PRIVATE && !(own->flags & HP_JAVA_STATIC)
               ? HP_JAVA_INVOKE_SPECIAL
               : reference->use;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static hp_error *put_constant(speller *self, size_t index, uint8_t opcode, int depth) {
    const hp_class *class = self->class;
    hp_bytes constant = hp_constant(class, index);
    uint32_t tag = hp_java_number(constant, 0, 1);
    hp_java_reference reference = {.use = opcode};
    if (depth > HP_MAX_CONSTANT_DEPTH || self->out.size > MAX_SPELLING)
        return hp_refuse("the constants of %s nest too deeply",
                         hp_java_dotted(class->arena, class->name));
    if (!hp_constant_reference(class, index, &reference)) {
        put_number(self, opcode == HP_JAVA_FAR_CONSTANT ? HP_JAVA_CONSTANT : opcode);
        if (tag >= HP_CONSTANT_INTEGER && tag <= HP_CONSTANT_DOUBLE) {
            put_bytes(self, constant, (hp_range){0, constant.size});
            return NULL;
        }
        put_number(self, tag);
        put_text(self,
                 hp_constant_text(class, tag == HP_CONSTANT_TEXT ? index
                                                                 : hp_java_number(constant, 1, 2)));
        return NULL;
    }
    bool is_dynamic = !*reference.member.class_name;
    if (!is_dynamic) {
        reference.use = plain_use(class, &reference);
        HP_TRY(hp_relink(self->relinker, &reference));
    }
    put_number(self, is_dynamic ? tag : reference.use);
    put_text(self, reference.member.class_name);
    put_text(self, reference.member.name);
    put_text(self, reference.member.descriptor);
    for (size_t i = 0, argument = 0;
         is_dynamic && (argument = hp_bootstrap_constant(class, index, i)); i++)
        HP_TRY(put_constant(self, argument, 0, depth + 1));
    return NULL;
}

static hp_error *put_instruction(speller *self, const hp_bytecodes *code, const hp_bytecode *one,
                                 uint64_t first) {
    hp_range rest = hp_span(one->offset + 1, one->size - 1);
    hp_branch branch;
    hp_put(&self->out, "\n", 1);
    if (one->constant) {
        put_number(self, one->opcode == HP_JAVA_NEW_ARRAYS ? code->bytes.bytes[rest.end - 1] : 0);
        return put_constant(self, one->constant, one->opcode, 0);
    }
    put_number(self, one->opcode);
    if (one->opcode == HP_JAVA_TABLE_SWITCH || one->opcode == HP_JAVA_LOOKUP_SWITCH)
        rest.start = hp_switch_operands(one->offset);
    for (size_t i = 0; hp_bytecode_branch(code, one, i, &branch); i++) {
        put_bytes(self, code->bytes, (hp_range){rest.start, branch.at});
        put_number(self, branch.target - first);
        rest.start = branch.at + branch.size;
    }
    put_bytes(self, code->bytes, rest);
    return NULL;
}

hp_error *hp_spell_bytecodes(const hp_bytecodes *code, hp_range instructions,
                             const hp_relinker *relinker, const char **text) {
    speller self = {code->class, relinker, {.arena = code->class->arena}};
    for (uint64_t i = instructions.start; i < instructions.end; i++)
        HP_TRY(put_instruction(&self, code, &code->instructions.items[i], instructions.start));
    HP_EACH (handler, &code->handlers) {
        if (!hp_contains(instructions, handler->target))
            continue;
        put_number(&self, handler->start - instructions.start);
        put_number(&self, handler->end - instructions.start);
        put_number(&self, handler->target - instructions.start);
        put_text(&self, hp_constant_class(code->class, handler->type));
    }
    *text = finish(&self);
    return hp_arena_check(code->class->arena);
}

hp_error *hp_spell_method(const hp_class *class, const hp_class_member *method,
                          const hp_relinker *relinker, const char **text) {
    hp_bytecodes code;
    HP_TRY(hp_bytecodes_read(class, method, &code));
    return hp_spell_bytecodes(&code, hp_all_bytecodes(&code), relinker, text);
}

static void put_next_constant(speller *self, hp_java_reader *from) {
    hp_ignore(put_constant(self, hp_java_take(from, 2), 0, 0));
}

/* `tag` is that of an element value; an annotation itself is one with the tag @. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static void put_element(speller *self, hp_java_reader *from, uint32_t tag, int depth) {
    put_number(self, tag);
    from->is_valid = from->is_valid && depth < MAX_ANNOTATION_DEPTH;
    if (tag != '[')
        put_next_constant(self, from);
    if (tag == 'e')
        put_next_constant(self, from);
    if (tag != '[' && tag != '@')
        return;
    for (size_t count = hp_java_take(from, 2); from->is_valid && count > 0; count--) {
        if (tag == '@')
            put_next_constant(self, from);
        put_element(self, from, hp_java_take(from, 1), depth + 1);
    }
    put_text(self, "");
}

/* @Deprecated and the like speak to compilers, and change nothing in a running program. */
static void put_annotations(speller *self, hp_java_reader *from, size_t parameter) {
    for (size_t count = hp_java_take(from, 2); from->is_valid && count > 0; count--) {
        const char *type = hp_constant_text(self->class, hp_java_number(from->rest, 0, 2));
        size_t before = self->out.size;
        put_number(self, parameter);
        put_element(self, from, '@', 0);
        if (type && strncmp(type, "Ljava/lang/", 11) == 0 && !strchr(type + 11, '/'))
            self->out.size = before;
    }
}

const char *hp_spell_annotations(const hp_class *class, const hp_attributes *attributes) {
    speller self = {class, NULL, {.arena = class->arena}};
    hp_java_reader own = {hp_attribute_named(attributes, "RuntimeVisibleAnnotations"), true};
    hp_java_reader parameters = {
        hp_attribute_named(attributes, "RuntimeVisibleParameterAnnotations"), true};
    hp_java_reader preset = {hp_attribute_named(attributes, "AnnotationDefault"), true};
    put_annotations(&self, &own, 0);
    for (size_t i = hp_java_take(&parameters, 1); i > 0; i--)
        put_annotations(&self, &parameters, i);
    if (preset.rest.size)
        put_element(&self, &preset, hp_java_take(&preset, 1), 0);
    return finish(&self);
}

const char *hp_spell_constant_value(const hp_class *class, const hp_class_member *field) {
    speller self = {class, NULL, {.arena = class->arena}};
    hp_java_reader value = {hp_attribute_named(&field->attributes, "ConstantValue"), true};
    if (value.rest.size && field->flags & HP_JAVA_STATIC)
        put_next_constant(&self, &value);
    return finish(&self);
}

bool hp_same_method(const hp_class *class, const hp_class_member *method, const hp_class *other) {
    const hp_class_member *twin = hp_class_find(&other->methods, &method->id);
    const char *texts[2] = {"", ""};
    return twin && hp_succeeded(hp_spell_method(class, method, NULL, &texts[0])) &&
           hp_succeeded(hp_spell_method(other, twin, NULL, &texts[1])) &&
           strcmp(texts[0], texts[1]) == 0;
}

bool hp_same_class(const hp_class *one, const hp_class *other) {
    bool is_same = one->supertypes.count == other->supertypes.count &&
                   one->fields.count == other->fields.count &&
                   one->methods.count == other->methods.count;
    if (hp_bytes_equal(one->file, other->file))
        return true;
    for (size_t i = 0; is_same && i < one->supertypes.count; i++)
        is_same = strcmp(one->supertypes.items[i], other->supertypes.items[i]) == 0;
    HP_EACH (field, &one->fields)
        is_same = is_same && hp_class_find(&other->fields, &field->id);
    HP_EACH (method, &one->methods)
        is_same = is_same && hp_same_method(one, method, other);
    return is_same;
}
