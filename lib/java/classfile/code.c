#include "java/classfile/code.h"

#include <stdlib.h>
#include <string.h>

uint32_t hp_switch_operands(uint32_t offset) {
    return (uint32_t)hp_align_up(offset + 1, 4);
}

static uint64_t instruction_size(hp_bytes code, uint32_t at) {
    static const struct {
        uint8_t first, last, size;
    } longer[] = {{16, 16, 2},   {17, 17, 3},   {18, 18, 2},   {19, 20, 3},   {21, 25, 2},
                  {54, 58, 2},   {132, 132, 3}, {153, 168, 3}, {169, 169, 2}, {178, 184, 3},
                  {185, 186, 5}, {187, 187, 3}, {188, 188, 2}, {189, 189, 3}, {192, 193, 3},
                  {197, 197, 4}, {198, 199, 3}, {200, 201, 5}};
    uint32_t opcode = hp_java_number(code, at, 1);
    uint64_t table = hp_switch_operands(at);
    uint32_t low = hp_java_number(code, table + 4, 4);
    if (opcode == HP_JAVA_TABLE_SWITCH)
        return table - at + 12 + 4 * ((uint64_t)(hp_java_number(code, table + 8, 4) - low) + 1);
    if (opcode == HP_JAVA_LOOKUP_SWITCH)
        return table - at + 8 + 8 * (uint64_t)low;
    if (opcode == HP_JAVA_WIDE)
        return hp_java_number(code, at + 1, 1) == HP_JAVA_INCREMENT ? 6 : 4;
    for (size_t i = 0; i < HP_COUNT(longer); i++)
        if (opcode >= longer[i].first && opcode <= longer[i].last)
            return longer[i].size;
    return 1;
}

static bool is_between(uint8_t opcode, uint8_t first, uint8_t last) {
    return opcode >= first && opcode <= last;
}

static int32_t local_of(hp_bytes code, uint32_t at, uint8_t opcode) {
    bool is_wide = code.bytes[at] == HP_JAVA_WIDE;
    if (is_between(opcode, HP_JAVA_FIRST_SHORT_LOAD, HP_JAVA_LAST_SHORT_LOAD))
        return (opcode - HP_JAVA_FIRST_SHORT_LOAD) % 4;
    if (is_between(opcode, HP_JAVA_FIRST_SHORT_STORE, HP_JAVA_LAST_SHORT_STORE))
        return (opcode - HP_JAVA_FIRST_SHORT_STORE) % 4;
    if (is_between(opcode, HP_JAVA_LOAD_LOCAL, HP_JAVA_FIRST_SHORT_LOAD - 1) ||
        is_between(opcode, HP_JAVA_STORE_LOCAL, HP_JAVA_FIRST_SHORT_STORE - 1) ||
        opcode == HP_JAVA_INCREMENT || opcode == HP_JAVA_LEAVE_SUBROUTINE)
        return (int32_t)hp_java_number(code, at + 1 + is_wide, 1U + is_wide);
    return -1;
}

static uint16_t constant_of(hp_bytes code, uint32_t at) {
    uint8_t opcode = code.bytes[at];
    if (opcode == HP_JAVA_CONSTANT)
        return (uint16_t)hp_java_number(code, at + 1, 1);
    bool has_one = is_between(opcode, HP_JAVA_FAR_CONSTANT, HP_JAVA_LONG_CONSTANT) ||
                   is_between(opcode, HP_JAVA_GET_STATIC, HP_JAVA_NEW) ||
                   is_between(opcode, HP_JAVA_CAST, HP_JAVA_INSTANCE_OF) ||
                   opcode == HP_JAVA_NEW_ARRAY || opcode == HP_JAVA_NEW_ARRAYS;
    return has_one ? (uint16_t)hp_java_number(code, at + 1, 2) : 0;
}

static hp_error *damaged(const hp_class *class, const hp_class_member *method) {
    return hp_refuse("the code of %s is damaged", hp_java_place(class->arena, &method->id));
}

hp_error *hp_bytecodes_read(const hp_class *class, const hp_class_member *method,
                            hp_bytecodes *code) {
    hp_java_reader from = {hp_attribute_named(&method->attributes, "Code"), true};
    *code = (hp_bytecodes){.class = class};
    if (!from.rest.bytes)
        return NULL;
    code->max_stack = (uint16_t)hp_java_take(&from, 2);
    code->max_locals = (uint16_t)hp_java_take(&from, 2);
    code->bytes = hp_java_take_bytes(&from, hp_java_take(&from, 4));
    if (!code->bytes.size || code->bytes.size > UINT16_MAX)
        return damaged(class, method);
    for (uint32_t at = 0; at < code->bytes.size;) {
        uint64_t size = instruction_size(code->bytes, at);
        if (size > code->bytes.size - at || code->bytes.bytes[at] > HP_JAVA_FAR_SUBROUTINE)
            return damaged(class, method);
        uint8_t opcode = code->bytes.bytes[at + (code->bytes.bytes[at] == HP_JAVA_WIDE)];
        hp_bytecode one = {at, (uint32_t)size, opcode, constant_of(code->bytes, at),
                           local_of(code->bytes, at, opcode)};
        if (code->bytes.bytes[at] == HP_JAVA_WIDE && one.local < 0)
            return damaged(class, method);
        HP_PUSH(class->arena, &code->instructions, one);
        at += one.size;
    }
    for (size_t count = hp_java_take(&from, 2); from.is_valid && count > 0; count--) {
        hp_handler handler = {.start = hp_bytecode_index(code, hp_java_take(&from, 2))};
        handler.end = hp_bytecode_index(code, hp_java_take(&from, 2));
        handler.target = hp_bytecode_index(code, hp_java_take(&from, 2));
        handler.type = (uint16_t)hp_java_take(&from, 2);
        HP_PUSH(class->arena, &code->handlers, handler);
    }
    HP_TRY(hp_class_read_attributes(class, &from, &code->attributes));
    return from.is_valid ? NULL : damaged(class, method);
}

uint32_t hp_bytecode_index(const hp_bytecodes *code, uint64_t offset) {
    size_t low = 0;
    for (size_t high = code->instructions.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (code->instructions.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

bool hp_bytecode_branch(const hp_bytecodes *code, const hp_bytecode *instruction, size_t position,
                        hp_branch *branch) {
    uint8_t opcode = instruction->opcode;
    uint64_t at = instruction->offset + 1 + 4 * position;
    uint32_t size = 4;
    if (opcode == HP_JAVA_TABLE_SWITCH || opcode == HP_JAVA_LOOKUP_SWITCH) {
        uint64_t stride = opcode == HP_JAVA_TABLE_SWITCH ? 4 : 8;
        at =
            hp_switch_operands(instruction->offset) + (position ? 12 + stride * (position - 1) : 0);
    } else if (is_between(opcode, HP_JAVA_FIRST_BRANCH, HP_JAVA_SUBROUTINE) ||
               is_between(opcode, HP_JAVA_IF_NULL, HP_JAVA_IF_NOT_NULL)) {
        size = 2;
    } else if (opcode < HP_JAVA_FAR_GOTO) {
        return false;
    }
    if (at + size > instruction->offset + instruction->size)
        return false;
    uint32_t raw = hp_java_number(code->bytes, at, size);
    int64_t distance = size == 2 ? (int16_t)raw : (int32_t)raw;
    *branch = (hp_branch){(uint32_t)at, size,
                          hp_bytecode_index(code, (uint64_t)(instruction->offset + distance))};
    return true;
}

bool hp_bytecode_reference(const hp_bytecodes *code, const hp_bytecode *instruction,
                           hp_java_reference *reference) {
    *reference = (hp_java_reference){.use = instruction->opcode};
    return is_between(instruction->opcode, HP_JAVA_GET_STATIC, HP_JAVA_INVOKE_INTERFACE) &&
           hp_constant_reference(code->class, instruction->constant, reference);
}

int hp_stack_effect(const hp_bytecodes *code, const hp_bytecode *instruction) {
    /* One digit for each opcode: its effect plus 4. */
    static const char effects[] =
        "4555555556655566555565656555556666555566665555343433333232333332222333"
        "3222233331010111132555666432323232323232323232444433333332323245453344"
        "55343444133113333332222222245433323234444444444544434433443345";
    uint8_t opcode = instruction->opcode;
    hp_java_reference used = {0};
    if (opcode == HP_JAVA_NEW_ARRAYS)
        return 1 - (int)hp_java_number(code->bytes, instruction->offset + 3, 1);
    if (!is_between(opcode, HP_JAVA_GET_STATIC, HP_JAVA_INVOKE_DYNAMIC))
        return effects[opcode] - '4';
    if (!hp_constant_reference(code->class, instruction->constant, &used))
        return 0;
    const char *type = used.member.descriptor;
    const char *result = strrchr(type, ')');
    int receiver = is_between(opcode, HP_JAVA_GET_FIELD, HP_JAVA_INVOKE_SPECIAL) ||
                   opcode == HP_JAVA_INVOKE_INTERFACE;
    if (result)
        return hp_java_slots(result + 1) - hp_java_argument_slots(type) - receiver;
    bool stores = opcode == HP_JAVA_PUT_STATIC || opcode == HP_JAVA_PUT_FIELD;
    return (stores ? -hp_java_slots(type) : hp_java_slots(type)) - receiver;
}

/* An array counts as its element's class. */
static hp_error *add_class(hp_arena *arena, const char *name, hp_java_references *uses) {
    if (name && *name == '[')
        name = hp_java_class_of(arena, name);
    if (name)
        HP_PUSH(arena, uses, (hp_java_reference){.member = {name, "", ""}});
    return NULL;
}

static hp_error *add_signature(hp_arena *arena, const char *descriptor, hp_java_references *uses) {
    hp_strings types = {0};
    if (descriptor && hp_java_types(arena, descriptor, &types))
        HP_EACH (type, &types)
            HP_TRY(add_class(arena, hp_java_class_of(arena, *type), uses));
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static hp_error *add_constant(const hp_class *class, size_t index, uint8_t opcode, int depth,
                              hp_java_references *uses) {
    hp_bytes constant = hp_constant(class, index);
    hp_java_reference reference = {.use = opcode};
    if (hp_java_number(constant, 0, 1) == HP_CONSTANT_METHOD_TYPE)
        return add_signature(class->arena, hp_constant_text(class, hp_java_number(constant, 1, 2)),
                             uses);
    if (!hp_constant_reference(class, index, &reference))
        return add_class(class->arena, hp_constant_class(class, index), uses);
    if (*reference.member.class_name) {
        HP_PUSH(class->arena, uses, reference);
        return NULL;
    }
    if (depth == HP_MAX_CONSTANT_DEPTH || uses->count > (size_t)UINT16_MAX * 16)
        return hp_refuse("the constants of %s nest too deeply",
                         hp_java_dotted(class->arena, class->name));
    for (size_t i = 0, argument = 0; (argument = hp_bootstrap_constant(class, index, i)); i++)
        HP_TRY(add_constant(class, argument, 0, depth + 1, uses));
    return add_signature(class->arena, reference.member.descriptor, uses);
}

hp_error *hp_bytecodes_uses(const hp_bytecodes *code, hp_range instructions,
                            hp_java_references *uses) {
    HP_EACH (one, &code->instructions)
        if (one->constant && hp_contains(instructions, (size_t)(one - code->instructions.items)))
            HP_TRY(add_constant(code->class, one->constant, one->opcode, 0, uses));
    HP_EACH (handler, &code->handlers)
        if (hp_contains(instructions, handler->target))
            HP_TRY(add_constant(code->class, handler->type, 0, 0, uses));
    return NULL;
}

hp_error *hp_method_uses(const hp_class *class, const hp_class_member *method,
                         hp_java_references *uses) {
    hp_bytecodes code;
    HP_TRY(hp_bytecodes_read(class, method, &code));
    return hp_bytecodes_uses(&code, hp_all_bytecodes(&code), uses);
}

int hp_compare_references(const void *left, const void *right) {
    const hp_java_reference *a = left;
    const hp_java_reference *b = right;
    int order = hp_compare_members(&a->member, &b->member);
    return order ? order : hp_compare(a->use, b->use);
}

hp_error *hp_class_uses(const hp_class *class, hp_java_references *uses) {
    size_t kept = 0;
    HP_EACH (method, &class->methods)
        HP_TRY(hp_method_uses(class, method, uses));
    HP_SORT(uses, hp_compare_references);
    HP_EACH (use, uses)
        if (!kept || hp_compare_references(&uses->items[kept - 1], use) != 0)
            uses->items[kept++] = *use;
    uses->count = kept;
    return NULL;
}

bool hp_has_reference(const hp_java_references *sorted, const hp_java_reference *reference) {
    return sorted->count && bsearch(reference, sorted->items, sorted->count, sizeof *reference,
                                    hp_compare_references);
}
