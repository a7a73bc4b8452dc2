/* Instructions change their size here: a constant's new index may need two bytes, and a relinked
 * call may be of another kind. So every offset in the code and its tables is worked out again. */
#include "java/classfile/transplant.h"

#include <string.h>

/* The kinds of frame in a StackMapTable, and of the types in them. */
enum {
    FRAME_ONE_ITEM = 64,
    FRAME_RESERVED = 128,
    FRAME_FAR_ONE_ITEM = 247,
    FRAME_FAR_SAME = 251, /* below it frames drop variables, and above it they add some */
    FRAME_FULL = 255,
    TYPE_UNUSED = 0,
    TYPE_DOUBLE = 3,
    TYPE_LONG = 4,
    TYPE_NULL = 5,
    TYPE_OBJECT = 7,
    TYPE_UNINITIALISED = 8,
};

typedef struct {
    const hp_bytecodes *code;
    const hp_ranges *parts;
    const hp_relinker *relinker;
    hp_class_editor *to;
    hp_method_body *body;
    uint32_t *offsets;    /* the new one of each instruction, and of the end */
    uint32_t *used_in;    /* for each variable, the part that has last used it, counted from 1 */
    bool *is_placeholder; /* for each instruction, whether it is a `new` that becomes null */
    size_t scanned;       /* how many instructions that covers */
} transplant;

typedef struct {
    uint8_t tag;
    uint16_t detail;
} frame_type;

typedef HP_VECTOR(frame_type) frame_types;

typedef struct {
    uint32_t kind, offset;
    frame_types listed_locals, stack;
} frame;

static bool is_kept(const transplant *self, uint64_t index) {
    return !self->parts || hp_ranges_contain(self->parts, index);
}

static uint32_t moved(const transplant *self, uint64_t offset) {
    return self->offsets[hp_bytecode_index(self->code, offset)];
}

/* Finds the `new` of each call of a constructor that is relinked to a static method. Compilers nest
 * such pairs like brackets. */
static hp_error *find_placeholders(transplant *self) {
    const hp_bytecode *all = self->code->instructions.items;
    HP_VECTOR(size_t) open = {0};
    for (size_t i = 0; self->relinker && i < self->code->instructions.count; i++) {
        hp_java_reference call;
        if (all[i].opcode == HP_JAVA_NEW)
            HP_PUSH(self->to->arena, &open, i);
        if (!hp_bytecode_reference(self->code, &all[i], &call) || *call.member.name != '<')
            continue;
        const char *made = call.member.class_name;
        size_t start = open.count ? open.items[--open.count] : i;
        if (is_kept(self, i))
            HP_TRY(hp_relink(self->relinker, &call));
        if (call.use != HP_JAVA_INVOKE_STATIC)
            continue;
        const char *named =
            start == i ? NULL : hp_constant_class(self->code->class, all[start].constant);
        if (!named || strcmp(named, made) != 0 || all[start + 1].opcode != HP_JAVA_DUPLICATE)
            return hp_refuse("new code uses a constructor of %s that it can reach only with `new`",
                             hp_java_dotted(self->to->arena, made));
        self->is_placeholder[start] = true;
    }
    return NULL;
}

static hp_error *put_instruction(transplant *self, const hp_bytecode *one) {
    const hp_bytecodes *code = self->code;
    hp_buffer *out = &self->body->code;
    hp_range rest = hp_span(one->offset, one->size);
    hp_java_reference reference;
    uint16_t index = 0;
    if (hp_bytecode_reference(code, one, &reference)) {
        HP_TRY(hp_relink(self->relinker, &reference));
        hp_put_use(self->to, out, &reference);
        return NULL;
    }
    if (one->constant) {
        HP_TRY(hp_editor_import(self->to, code->class, one->constant, self->relinker, &index));
        hp_java_put(out, one->opcode == HP_JAVA_CONSTANT ? HP_JAVA_FAR_CONSTANT : one->opcode, 1);
        hp_java_put(out, index, 2);
        rest.start += 3;
    } else if (one->opcode == HP_JAVA_TABLE_SWITCH || one->opcode == HP_JAVA_LOOKUP_SWITCH) {
        hp_java_put(out, one->opcode, 1);
        hp_pad_to(out, 4);
        rest.start = hp_switch_operands(one->offset);
    }
    if (hp_size(rest))
        hp_put(out, code->bytes.bytes + rest.start, hp_size(rest));
    return NULL;
}

/* An instruction's distances lie as far from its end as they did. */
static hp_error *aim_branches(transplant *self, size_t index) {
    const hp_bytecode *one = &self->code->instructions.items[index];
    hp_branch branch;
    for (size_t i = 0; hp_bytecode_branch(self->code, one, i, &branch); i++) {
        int64_t distance = (int64_t)self->offsets[branch.target] - self->offsets[index];
        uint64_t bytes = __builtin_bswap64((uint64_t)distance) >> (64 - 8 * branch.size);
        if (!hp_fits_signed(distance, branch.size))
            return hp_refuse("a method of %s is too long to be copied",
                             hp_java_dotted(self->to->arena, self->code->class->name));
        hp_put_at(&self->body->code,
                  self->offsets[index + 1] - (one->offset + one->size - branch.at), &bytes,
                  branch.size);
    }
    return NULL;
}

static hp_error *copy_instructions(transplant *self) {
    size_t count = self->code->instructions.count;
    for (size_t i = 0; i < count; i++) {
        const hp_bytecode *one = &self->code->instructions.items[i];
        if (self->is_placeholder[i])
            hp_java_put(&self->body->code, HP_JAVA_NULL, 1);
        else if (is_kept(self, i))
            HP_TRY(put_instruction(self, one));
        self->offsets[i + 1] = (uint32_t)self->body->code.size;
    }
    for (size_t i = 0; i < count; i++)
        if (is_kept(self, i))
            HP_TRY(aim_branches(self, i));
    return NULL;
}

static hp_error *copy_handlers(transplant *self) {
    HP_EACH (handler, &self->code->handlers) {
        uint16_t type = 0;
        if (!is_kept(self, handler->target))
            continue;
        if (handler->type)
            HP_TRY(hp_editor_import(self->to, self->code->class, handler->type, NULL, &type));
        hp_java_put(&self->body->handlers, self->offsets[handler->start], 2);
        hp_java_put(&self->body->handlers, self->offsets[handler->end], 2);
        hp_java_put(&self->body->handlers, self->offsets[handler->target], 2);
        hp_java_put(&self->body->handlers, type, 2);
    }
    return NULL;
}

static hp_error *add_table(transplant *self, const char *name, size_t count,
                           const hp_buffer *rows) {
    hp_buffer table = {.arena = self->to->arena};
    if (!count)
        return NULL;
    hp_java_put(&table, count, 2);
    hp_put(&table, rows->bytes, rows->size);
    return hp_editor_set(self->to, &self->body->attributes, name, hp_bytes_of(&table));
}

static hp_error *copy_lines(transplant *self) {
    hp_java_reader from = {hp_attribute_named(&self->code->attributes, "LineNumberTable"), true};
    hp_buffer rows = {.arena = self->to->arena};
    for (size_t count = hp_java_take(&from, 2); from.is_valid && count > 0; count--) {
        uint32_t index = hp_bytecode_index(self->code, hp_java_take(&from, 2));
        uint32_t line = hp_java_take(&from, 2);
        if (index < self->code->instructions.count && is_kept(self, index))
            hp_java_put(&rows, self->offsets[index] << 16 | line, 4);
    }
    return add_table(self, "LineNumberTable", rows.size / 4, &rows);
}

/* Debuggers and the messages of null pointer exceptions take the variables' names from here. */
static hp_error *copy_variables(transplant *self) {
    hp_java_reader from = {hp_attribute_named(&self->code->attributes, "LocalVariableTable"), true};
    hp_buffer rows = {.arena = self->to->arena};
    size_t count = self->parts ? 0 : hp_java_take(&from, 2);
    for (size_t i = 0; i < count; i++) {
        uint32_t start = hp_java_take(&from, 2);
        hp_java_put(&rows, moved(self, start), 2);
        hp_java_put(&rows, moved(self, start + hp_java_take(&from, 2)) - moved(self, start), 2);
        for (int text = 0; text < 2; text++) {
            uint16_t index = 0;
            HP_TRY(hp_editor_import(self->to, self->code->class, hp_java_take(&from, 2), NULL,
                                    &index));
            hp_java_put(&rows, index, 2);
        }
        hp_java_put(&rows, hp_java_take(&from, 2), 2);
    }
    return add_table(self, "LocalVariableTable", count, &rows);
}

static hp_error *take_types(hp_arena *arena, hp_java_reader *from, size_t count,
                            frame_types *types) {
    for (; from->is_valid && count > 0; count--) {
        frame_type type = {.tag = (uint8_t)hp_java_take(from, 1)};
        type.detail = type.tag >= TYPE_OBJECT ? (uint16_t)hp_java_take(from, 2) : 0;
        HP_PUSH(arena, types, type);
    }
    return NULL;
}

/* Reads the frame that follows `one`, and gives its kind in the form that has room for any offset.
 */
static hp_error *take_frame(hp_arena *arena, hp_java_reader *from, frame *one) {
    uint32_t kind = hp_java_take(from, 1);
    one->offset += 1 + (kind < FRAME_RESERVED ? kind % FRAME_ONE_ITEM : hp_java_take(from, 2));
    one->kind = kind < FRAME_ONE_ITEM   ? FRAME_FAR_SAME
                : kind < FRAME_RESERVED ? FRAME_FAR_ONE_ITEM
                                        : kind;
    one->listed_locals.count = one->stack.count = 0;
    from->is_valid = from->is_valid && one->kind >= FRAME_FAR_ONE_ITEM;
    if (kind > FRAME_FAR_SAME)
        HP_TRY(take_types(arena, from,
                          kind == FRAME_FULL ? hp_java_take(from, 2) : kind - FRAME_FAR_SAME,
                          &one->listed_locals));
    return take_types(arena, from,
                      kind == FRAME_FULL ? hp_java_take(from, 2) : one->kind == FRAME_FAR_ONE_ITEM,
                      &one->stack);
}

static hp_error *put_types(transplant *self, hp_buffer *out, const frame_types *types) {
    HP_EACH (type, types) {
        uint16_t detail = (uint16_t)moved(self, type->detail);
        if (type->tag == TYPE_UNINITIALISED &&
            self->is_placeholder[hp_bytecode_index(self->code, type->detail)]) {
            hp_java_put(out, TYPE_NULL, 1);
            continue;
        }
        if (type->tag == TYPE_OBJECT)
            HP_TRY(hp_editor_import(self->to, self->code->class, type->detail, NULL, &detail));
        hp_java_put(out, type->tag, 1);
        if (type->tag >= TYPE_OBJECT)
            hp_java_put(out, detail, 2);
    }
    return NULL;
}

static hp_error *put_frame(transplant *self, hp_buffer *out, const frame *one, uint32_t distance) {
    hp_java_put(out, one->kind << 16 | distance, 3);
    if (one->kind == FRAME_FULL)
        hp_java_put(out, one->listed_locals.count, 2);
    HP_TRY(put_types(self, out, &one->listed_locals));
    if (one->kind == FRAME_FULL)
        hp_java_put(out, one->stack.count, 2);
    return put_types(self, out, &one->stack);
}

/* Returns the part that this instruction is in, and notes the variables of all before it. */
static uint32_t scan_to(transplant *self, size_t index) {
    for (; self->scanned < index; self->scanned++) {
        int32_t local = self->code->instructions.items[self->scanned].local;
        if (local >= 0 && local < self->code->max_locals && is_kept(self, self->scanned))
            self->used_in[local] = (uint32_t)HP_RANK(self->parts, self->scanned);
    }
    return is_kept(self, index) ? (uint32_t)HP_RANK(self->parts, index) : UINT32_MAX;
}

/* A frame is given relative to the one before, which may be dropped. So it is written in full,
 * without the variables that only other parts set. `locals` follows the original frames. */
static hp_error *make_full(transplant *self, frame *one, frame_types *locals) {
    hp_arena *arena = self->to->arena;
    uint32_t part = scan_to(self, hp_bytecode_index(self->code, one->offset));
    size_t slot = 0;
    if (one->kind == FRAME_FULL)
        locals->count = 0;
    else if (one->kind > FRAME_FAR_ONE_ITEM && one->kind < FRAME_FAR_SAME)
        locals->count -= hp_min(locals->count, FRAME_FAR_SAME - one->kind);
    HP_EACH (type, &one->listed_locals)
        HP_PUSH(arena, locals, *type);
    one->kind = FRAME_FULL;
    one->listed_locals.count = 0;
    HP_EACH (type, locals) {
        size_t size = type->tag == TYPE_DOUBLE || type->tag == TYPE_LONG ? 2 : 1;
        bool is_set = slot < self->code->max_locals && self->used_in[slot] == part;
        for (size_t i = 0; i < (is_set ? 1 : size); i++)
            HP_PUSH(arena, &one->listed_locals, is_set ? *type : (frame_type){TYPE_UNUSED, 0});
        slot += size;
    }
    return NULL;
}

static hp_error *copy_frames(transplant *self) {
    hp_java_reader from = {hp_attribute_named(&self->code->attributes, "StackMapTable"), true};
    hp_buffer rows = {.arena = self->to->arena};
    frame one = {.offset = UINT32_MAX};
    frame_types locals = {0};
    uint32_t previous = UINT32_MAX;
    size_t written = 0;
    for (size_t count = hp_java_take(&from, 2); count > 0; count--) {
        HP_TRY(take_frame(self->to->arena, &from, &one));
        if (!from.is_valid)
            return hp_refuse("a stack map of %s is damaged",
                             hp_java_dotted(self->to->arena, self->code->class->name));
        uint32_t index = hp_bytecode_index(self->code, one.offset);
        if (self->parts)
            HP_TRY(make_full(self, &one, &locals));
        /* A part may branch to its own end, where a dropped one begins. */
        if ((!is_kept(self, index) && !is_kept(self, index - (uint64_t)1)) ||
            self->offsets[index] == previous)
            continue;
        HP_TRY(put_frame(self, &rows, &one, self->offsets[index] - previous - 1));
        previous = self->offsets[index];
        written++;
    }
    return add_table(self, "StackMapTable", written, &rows);
}

hp_error *hp_transplant(const hp_bytecodes *code, const hp_ranges *parts,
                        const hp_relinker *relinker, hp_class_editor *to, hp_method_body *body) {
    transplant self = {code, parts, relinker, to, .body = body};
    body->max_stack = hp_max(body->max_stack, code->max_stack);
    body->max_locals = code->max_locals;
    HP_NEW(to->arena, self.offsets, code->instructions.count + 1);
    HP_NEW(to->arena, self.used_in, code->max_locals + (size_t)1);
    HP_NEW(to->arena, self.is_placeholder, code->instructions.count + 1);
    self.offsets[0] = (uint32_t)body->code.size;
    HP_TRY(find_placeholders(&self));
    HP_TRY(copy_instructions(&self));
    HP_TRY(copy_handlers(&self));
    HP_TRY(copy_lines(&self));
    HP_TRY(copy_variables(&self));
    return copy_frames(&self);
}

hp_error *hp_transplant_method(const hp_class *from, const hp_class_member *method,
                               const hp_relinker *relinker, hp_class_editor *to,
                               const hp_java_member *id, uint16_t flags) {
    hp_bytecodes code;
    hp_method_body body = hp_empty_body(to);
    HP_TRY(hp_bytecodes_read(from, method, &code));
    HP_TRY(hp_transplant(&code, NULL, relinker, to, &body));
    return hp_editor_set_body(to, id, flags, &body);
}
