/* What a method's code uses, and the code that forwards a call. */
#include "java/class_file.h"

#include "java/constants.h"

#include <string.h>

enum {
    OP_LOAD = 21, /* iload; then lload, fload, dload and aload. OP_RETURN has the same order. */
    OP_INCREMENT = 132,
    OP_FIRST_BRANCH = 153,
    OP_TABLE_SWITCH = 170,
    OP_LOOKUP_SWITCH = 171,
    OP_RETURN = 172,
    OP_RETURN_NOTHING = 177,
    OP_WIDE = 196,
    OP_LAST_BRANCHES = 198,
    ADDED_CONSTANTS = 6,
};

static uint64_t instruction_size(const hp_class *class, uint64_t start, uint64_t at) {
    static const struct {
        uint8_t first, last, size;
    } longer[] = {{16, 16, 2},   {17, 17, 3},   {18, 18, 2},   {19, 20, 3},   {21, 25, 2},
                  {54, 58, 2},   {132, 132, 3}, {153, 168, 3}, {169, 169, 2}, {178, 184, 3},
                  {185, 186, 5}, {187, 187, 3}, {188, 188, 2}, {189, 189, 3}, {192, 193, 3},
                  {197, 197, 4}, {198, 199, 3}, {200, 201, 5}};
    uint32_t opcode = hp_class_number(class, at, 1);
    uint64_t table = start + hp_align_up(at + 1 - start, 4);
    uint32_t low = hp_class_number(class, table + 4, 4);
    if (opcode == OP_TABLE_SWITCH)
        return table - at + 12 + 4 * ((uint64_t)(hp_class_number(class, table + 8, 4) - low) + 1);
    if (opcode == OP_LOOKUP_SWITCH)
        return table - at + 8 + 8 * (uint64_t)low;
    if (opcode == OP_WIDE)
        return hp_class_number(class, at + 1, 1) == OP_INCREMENT ? 6 : 4;
    for (size_t i = 0; i < HP_COUNT(longer); i++)
        if (opcode >= longer[i].first && opcode <= longer[i].last)
            return longer[i].size;
    return 1;
}

hp_error *hp_class_references(const hp_class *class, const hp_class_member *method,
                              hp_java_references *references) {
    bool has_branched = false;
    for (uint64_t at = method->code.start; at < method->code.end;
         at += instruction_size(class, method->code.start, at)) {
        uint32_t opcode = hp_class_number(class, at, 1);
        hp_java_reference found = {.use = (hp_java_use)opcode, .is_certain = !has_branched};
        if (opcode >= HP_JAVA_GET_STATIC && opcode <= HP_JAVA_INVOKE_INTERFACE &&
            hp_class_reference(class, hp_class_number(class, at + 1, 2), &found.member))
            HP_PUSH(class->arena, references, found);
        has_branched = has_branched || opcode >= OP_LAST_BRANCHES ||
                       (opcode >= OP_FIRST_BRANCH && opcode <= OP_RETURN_NOTHING);
    }
    return NULL;
}

hp_error *hp_class_method_handles(const hp_class *class, hp_java_references *references) {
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
    HP_EACH (at, &class->pool) {
        hp_java_reference found = {.use = uses[hp_class_number(class, *at + 1, 1) % sizeof uses]};
        if (*at && hp_class_number(class, *at, 1) == HP_CONSTANT_METHOD_HANDLE &&
            hp_class_reference(class, hp_class_number(class, *at + 2, 2), &found.member))
            HP_PUSH(class->arena, references, found);
    }
    return NULL;
}

static void put(hp_buffer *out, uint64_t value, size_t size) {
    hp_put_integer(out, __builtin_bswap64(value) >> (64 - 8 * size), size);
}

static void put_text(hp_buffer *out, const char *text) {
    put(out, HP_CONSTANT_TEXT, 1);
    put(out, strlen(text), 2);
    hp_put(out, text, strlen(text));
}

/* Appends ADDED_CONSTANTS constants, of which the last is the reference to the destination. */
static void put_constants(hp_buffer *out, size_t first, const hp_java_forwarding *forwarding) {
    put_text(out, forwarding->to.class_name);
    put_text(out, forwarding->to.name);
    put_text(out, forwarding->to.descriptor);
    put(out, HP_CONSTANT_CLASS, 1);
    put(out, first, 2);
    put(out, HP_CONSTANT_NAME_AND_TYPE, 1);
    put(out, (first + 1) << 16 | (first + 2), 4);
    put(out, forwarding->is_interface ? HP_CONSTANT_INTERFACE_METHOD : HP_CONSTANT_METHOD, 1);
    put(out, (first + 3) << 16 | (first + 4), 4);
}

static unsigned variant_for(const char *type) {
    static const char kinds[] = "IJFDL";
    const char *kind = strchr(kinds, *type == '[' ? 'L' : *type);
    return kind ? (unsigned)(kind - kinds) : 0;
}

/* Returns the number of local slots. Without a branch, the code needs no stack map. */
static size_t put_code(hp_buffer *code, const hp_class_member *method, const hp_strings *types,
                       const hp_java_forwarding *forwarding, size_t reference) {
    size_t slots = !(method->flags & HP_JAVA_STATIC);
    const char *result = types->items[types->count - 1];
    if (slots && !forwarding->drops_receiver)
        put(code, (OP_LOAD + variant_for("L")) << 8, 2);
    for (size_t i = 0; i + 1 < types->count; i++) {
        put(code, (OP_LOAD + variant_for(types->items[i])) << 8 | slots, 2);
        slots += *types->items[i] == 'J' || *types->items[i] == 'D' ? 2 : 1;
    }
    put(code, (size_t)forwarding->use << 16 | reference, 3);
    if (forwarding->use == HP_JAVA_INVOKE_INTERFACE)
        put(code, (slots - forwarding->drops_receiver) << 8, 2);
    put(code, *result == 'V' ? OP_RETURN_NOTHING : OP_RETURN + variant_for(result), 1);
    return slots;
}

hp_error *hp_class_forward(const hp_class *class, const hp_class_member *method,
                           const hp_java_forwarding *forwarding, hp_bytes *file) {
    const size_t pool_start = 10;
    const uint8_t *old = class->file.bytes;
    hp_strings types = {0};
    hp_buffer code = {.arena = class->arena};
    hp_buffer out = {.arena = class->arena};
    size_t constants = class->pool.count + ADDED_CONSTANTS;
    if (constants > UINT16_MAX || !hp_size(method->attribute) ||
        !hp_java_types(class->arena, method->id.descriptor, &types))
        return hp_refuse("%s has no code, or its class no room for another constant",
                         hp_java_place(class->arena, &method->id));
    size_t slots = put_code(&code, method, &types, forwarding, constants - 1);

    hp_put(&out, old, pool_start - 2);
    put(&out, constants, 2);
    hp_put(&out, old + pool_start, class->pool_end - pool_start);
    put_constants(&out, class->pool.count, forwarding);
    hp_put(&out, old + class->pool_end, method->attribute.start + 2 - class->pool_end);
    put(&out, 12 + code.size, 4);
    put(&out, hp_max(slots, 2), 2); /* the stack holds the arguments, then the result */
    put(&out, slots, 2);
    put(&out, code.size, 4);
    hp_put(&out, code.bytes, code.size);
    put(&out, 0, 4); /* no handlers, no attributes */
    hp_put(&out, old + method->attribute.end, class->file.size - method->attribute.end);
    *file = (hp_bytes){out.bytes, out.size};
    return hp_arena_check(class->arena);
}
