/* A class's static initialiser does not run again. So it is cut into statements: those that set up
 * new static fields go to the companion, and all others must be as they were. */
#include "java/fix/work.h"

#include "java/classfile/spelling.h"

#include <string.h>

static const hp_java_member initialiser_id = {"", "<clinit>", "()V"};

typedef struct {
    hp_bytecodes code;
    hp_ranges statements;
    bool *has_operands; /* for each instruction, whether the stack holds any before it */
} initialiser;

/* No statement begins after `first` and up to `last`. The array holds differences of a count. */
static void join(int32_t *joins, uint64_t first, uint64_t last) {
    if (first < last) {
        joins[first + 1]++;
        joins[last + 1]--;
    }
}

static bool is_store(const hp_bytecode *one) {
    return one->opcode >= HP_JAVA_STORE_LOCAL && one->opcode <= HP_JAVA_LAST_SHORT_STORE;
}

/* javac gives the variables of each block the same slots. So a load depends on the code only back
 * to the latest store that no branch can skip. `skipped_from` has, for each instruction, the first
 * one that a branch to it passes over. */
static void join_variables(const hp_bytecodes *code, const uint32_t *skipped_from, int32_t *joins) {
    const hp_bytecode *all = code->instructions.items;
    for (uint32_t load = 0; load < code->instructions.count; load++) {
        uint32_t at = load;
        uint32_t skipped = load;
        if (all[load].local < 0 || is_store(&all[load]))
            continue;
        /* An earlier load has been joined to its own store already. */
        while (at && (at >= skipped || all[at].local != all[load].local)) {
            skipped = skipped_from[at] < skipped ? skipped_from[at] : skipped;
            at--;
        }
        join(joins, at, load);
    }
}

static void note_jump(uint32_t *skipped_from, uint32_t first_skipped, uint32_t target) {
    if (first_skipped < skipped_from[target])
        skipped_from[target] = first_skipped;
}

static hp_error *find_joins(const hp_bytecodes *code, bool *has_operands, int32_t *joins) {
    size_t count = code->instructions.count;
    int32_t *depths = NULL; /* of the stack at branch targets, plus one */
    uint32_t *skipped_from = NULL;
    int32_t depth = 0;
    HP_NEW(code->class->arena, depths, count + 1);
    HP_NEW(code->class->arena, skipped_from, count + 1);
    memset(skipped_from, 0xff, (count + 1) * sizeof *skipped_from);
    HP_EACH (handler, &code->handlers) {
        depths[handler->target] = 2;
        note_jump(skipped_from, handler->start, handler->target);
        join(joins, hp_min(handler->start, handler->target),
             hp_max(handler->start, handler->target));
    }
    for (uint32_t i = 0; i < count; i++) {
        const hp_bytecode *one = &code->instructions.items[i];
        hp_branch branch;
        depth = depths[i] ? depths[i] - 1 : depth;
        has_operands[i] = depth != 0;
        if (depth && i)
            join(joins, i - 1, i);
        depth += hp_stack_effect(code, one);
        for (size_t j = 0; hp_bytecode_branch(code, one, j, &branch); j++) {
            depths[branch.target] = depth + 1;
            note_jump(skipped_from, i + 1, branch.target);
            join(joins, hp_min(i, branch.target), branch.target > i ? branch.target - 1 : i);
        }
    }
    join_variables(code, skipped_from, joins);
    return NULL;
}

/* A statement begins where the stack is empty, and no branch or variable reaches across. */
static hp_error *read_initialiser(const hp_class *class, initialiser *found) {
    const hp_class_member *method = hp_class_find(&class->methods, &initialiser_id);
    int32_t *joins = NULL;
    int32_t open_joins = 0;
    *found = (initialiser){.code.class = class};
    if (!method)
        return NULL;
    HP_TRY(hp_bytecodes_read(class, method, &found->code));
    HP_NEW(class->arena, joins, found->code.instructions.count + 2);
    HP_NEW(class->arena, found->has_operands, found->code.instructions.count + 1);
    HP_TRY(find_joins(&found->code, found->has_operands, joins));
    for (uint64_t i = 0; i < found->code.instructions.count; i++) {
        open_joins += joins[i];
        if (!open_joins || !i)
            HP_PUSH(class->arena, &found->statements, (hp_range){i, i});
        found->statements.items[found->statements.count - 1].end++;
    }
    return NULL;
}

hp_error *hp_read_statements(const hp_class *class, hp_bytecodes *code, hp_ranges *statements) {
    initialiser found;
    HP_TRY(read_initialiser(class, &found));
    *code = found.code;
    *statements = found.statements;
    return NULL;
}

/* Whether the instruction uses a static field of its own class in this way. */
static bool uses_static(const initialiser *self, uint64_t index, uint8_t use,
                        hp_java_member *field) {
    hp_java_reference reference;
    if (!hp_bytecode_reference(&self->code, &self->code.instructions.items[index], &reference))
        return false;
    *field = reference.member;
    return reference.use == use && strcmp(field->class_name, self->code.class->name) == 0;
}

/* The code of the statements that use the field in this way. */
static hp_error *spell_users(const initialiser *self, const hp_java_member *field, uint8_t use,
                             const char **text) {
    HP_EACH (statement, &self->statements) {
        for (uint64_t i = statement->start; i < statement->end; i++) {
            hp_java_member used;
            const char *code = "";
            if (!uses_static(self, i, use, &used) || hp_compare_members(&used, field) != 0)
                continue;
            HP_TRY(hp_spell_bytecodes(&self->code, *statement, NULL, &code));
            *text = hp_format(self->code.class->arena, "%s%s", *text, code);
            break;
        }
    }
    return NULL;
}

/* Such a field holds no state that a second one would lose, and all its users are in the fix. */
static bool is_plain_value(const hp_class_member *field) {
    const unsigned flags = HP_JAVA_PRIVATE | HP_JAVA_STATIC | HP_JAVA_FINAL;
    const char *type = field->id.descriptor;
    return (field->flags & flags) == flags &&
           (strlen(type) == 1 || strcmp(type, "Ljava/lang/String;") == 0 ||
            strcmp(type, "Ljava/util/regex/Pattern;") == 0);
}

hp_error *hp_move_changed_statics(hp_fixing *work, hp_fixed_class *class) {
    initialiser old;
    initialiser new;
    HP_TRY(read_initialiser(class->old, &old));
    HP_TRY(read_initialiser(&class->new, &new));
    HP_EACH (field, &class->new.fields) {
        const char *texts[2] = {"", ""};
        bool is_factory = hp_is_exchangeable_factory(work, field);
        if ((!is_factory && !is_plain_value(field)) ||
            !hp_class_find(&class->old->fields, &field->id))
            continue;
        for (size_t i = 0; i < HP_COUNT(texts); i++) {
            HP_TRY(spell_users(i ? &new : &old, &field->id, HP_JAVA_PUT_STATIC, &texts[i]));
            if (is_factory)
                HP_TRY(spell_users(i ? &new : &old, &field->id, HP_JAVA_GET_STATIC, &texts[i]));
        }
        if (strcmp(texts[0], texts[1]) == 0)
            continue;
        if (!(field->flags & HP_JAVA_PRIVATE))
            HP_TRY(hp_fix_note(work, "classes that were not given with the fix keep the old %s",
                               hp_member_text(work, &field->id)));
        HP_PUSH(work->arena, &class->moved, field);
        HP_PUSH(work->arena, &work->fix->changed, hp_member_text(work, &field->id));
    }
    return NULL;
}

/* A field that only one of the two versions has in the class itself. */
static bool is_exchanged(const hp_fixed_class *class, const hp_java_member *field) {
    return hp_is_moved(class, field) ||
           (hp_class_find(&class->old->fields, field) && !hp_class_find(&class->new.fields, field));
}

/* Whether the instruction only steers the code, or keeps a value in a variable. */
static bool is_control(const initialiser *self, uint64_t index) {
    const hp_bytecode *one = &self->code.instructions.items[index];
    return one->local >= 0 || one->opcode == HP_JAVA_THROW ||
           hp_bytecode_branch(&self->code, one, 0, &(hp_branch){0});
}

/* Whether the instruction is in a `catch` block, which the code before it jumps over. */
static bool handles_failure(const initialiser *self, hp_range statement, uint64_t index) {
    HP_EACH (handler, &self->code.handlers) {
        hp_branch skip;
        if (handler->type && handler->target > statement.start && handler->target <= index &&
            hp_bytecode_branch(&self->code, &self->code.instructions.items[handler->target - 1], 0,
                               &skip) &&
            index < skip.target)
            return true;
    }
    return false;
}

/* Whether the statement assigns or fills such fields, and does nothing else. It may be a loop or a
 * block, so each expression in it is judged: one that fills a field begins by reading it. */
static bool sets_up_exchanged(const hp_fixed_class *class, const initialiser *self,
                              hp_range statement) {
    hp_java_member field;
    bool sets_up = false;
    bool is_own_expression = false;
    for (uint64_t i = statement.start; i < statement.end; i++) {
        if (!self->has_operands[i])
            is_own_expression =
                uses_static(self, i, HP_JAVA_GET_STATIC, &field) && is_exchanged(class, &field);
        if (uses_static(self, i, HP_JAVA_PUT_STATIC, &field) &&
            !(is_own_expression = is_exchanged(class, &field)))
            return false;
        if (self->has_operands[i + 1] || is_control(self, i) || handles_failure(self, statement, i))
            continue;
        if (!is_own_expression)
            return false;
        sets_up = true;
    }
    return sets_up;
}

static bool is_only_return(const initialiser *self, hp_range statement) {
    return self->code.instructions.items[statement.start].opcode == HP_JAVA_RETURN_NOTHING;
}

/* The code of the statements that stay in the class. The others' ranges are added to `others`. */
static hp_error *spell_staying(hp_code_home *home, const initialiser *self, hp_strings *staying,
                               hp_ranges *others) {
    hp_relinker relinker = hp_relinker_for(home);
    HP_EACH (statement, &self->statements) {
        const char *text = "";
        if (is_only_return(self, *statement) || sets_up_exchanged(home->class, self, *statement)) {
            HP_PUSH(home->work->arena, others, *statement);
            continue;
        }
        HP_TRY(hp_spell_bytecodes(&self->code, *statement,
                                  self->code.class == home->class->old ? NULL : &relinker, &text));
        HP_PUSH(home->work->arena, staying, text);
    }
    return NULL;
}

/* What the statements that go to the companion do with one of its fields. */
typedef struct {
    bool calls;        /* one that sets it up calls a method */
    bool feeds_others; /* one reads it to set another field */
} field_setup;

static field_setup setup_of(const hp_fixed_class *class, const initialiser *self,
                            const hp_java_member *field) {
    field_setup setup = {0};
    HP_EACH (statement, &class->initialisers) {
        bool reads = false;
        bool sets = false;
        bool sets_other = false;
        bool calls = false;
        for (uint64_t i = statement->start; i < statement->end; i++) {
            uint8_t opcode = self->code.instructions.items[i].opcode;
            hp_java_member used;
            calls =
                calls || (opcode >= HP_JAVA_INVOKE_VIRTUAL && opcode <= HP_JAVA_INVOKE_INTERFACE);
            reads = reads || (uses_static(self, i, HP_JAVA_GET_STATIC, &used) &&
                              hp_compare_members(&used, field) == 0);
            if (uses_static(self, i, HP_JAVA_PUT_STATIC, &used))
                *(hp_compare_members(&used, field) == 0 ? &sets : &sets_other) = true;
        }
        setup.calls = setup.calls || (calls && (reads || sets));
        setup.feeds_others = setup.feeds_others || (reads && sets_other);
    }
    return setup;
}

/* A companion is initialised when it is first used. A field that no code reads is there for what
 * its initialiser does, and that might never happen. */
static hp_error *check_added_fields(hp_fixing *work, hp_fixed_class *class,
                                    const initialiser *new) {
    HP_EACH (member, &class->moved) {
        const hp_class_member *field = *member;
        if (*field->id.descriptor == '(' || field->flags & HP_JAVA_SYNTHETIC ||
            hp_class_find(&class->old->fields, &field->id))
            continue;
        field_setup setup = setup_of(class, new, &field->id);
        bool is_read = true;
        class->initialisers_call = class->initialisers_call || setup.calls;
        if (setup.calls && !setup.feeds_others)
            HP_TRY(hp_is_read(work, field, &is_read));
        if (!is_read)
            HP_TRY(hp_obstacle(
                work, "it adds %s, which no method reads, so its initialiser might never run",
                hp_member_text(work, &field->id)));
    }
    return NULL;
}

hp_error *hp_compare_initialisers(hp_fixing *work, hp_fixed_class *class) {
    hp_code_home home = {work, .class = class};
    initialiser old;
    initialiser new;
    hp_strings before = {0};
    hp_strings after = {0};
    HP_TRY(read_initialiser(class->old, &old));
    HP_TRY(read_initialiser(&class->new, &new));
    HP_TRY(spell_staying(&home, &old, &before, &(hp_ranges){0}));
    HP_TRY(spell_staying(&home, &new, &after, &class->initialisers));
    HP_TRY(check_added_fields(work, class, &new));
    bool is_same = before.count == after.count;
    for (size_t i = 0; is_same && i < before.count; i++)
        is_same = strcmp(before.items[i], after.items[i]) == 0;
    return is_same
               ? NULL
               : hp_obstacle(work,
                             "it changes the static initialiser of %s, which does not run again",
                             hp_java_dotted(work->arena, class->new.name));
}
