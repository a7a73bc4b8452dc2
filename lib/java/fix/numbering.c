/* javac numbers lambdas, anonymous classes, accessors and the tables of switches on enums in the
 * order of the source, so a fix may give an old number a new meaning. The program holds objects
 * that are bound to the old one. So each numbered thing of the fix takes the name of an old one
 * only if
 *
 *   - it stands at the same place of a method, or of a static initialiser's statement, that is
 * otherwise unchanged, or
 *   - its code is the same.
 *
 * Any other gets a name that the program does not have, and the old one stays as it is. */
#include "java/fix/work.h"

#include "java/classfile/spelling.h"

#include <ctype.h>
#include <string.h>

/* A class, or one of its methods. */
typedef struct thing {
    const hp_class *class;
    const hp_class_member *method;
    struct thing *partner; /* on the other side */
    const char *essence;   /* its code and that of the things it uses, without their numbers */
    size_t visited_by;
    bool is_used;
} thing;

typedef HP_VECTOR(thing *) things;

/* The program as it is, or as it is after the fix. */
typedef struct {
    hp_fixing *work;
    bool is_new;
    things all; /* those of one nest */
    size_t visits;
} side;

typedef struct {
    hp_arena *arena;
    side old, new;
    things paired; /* new things whose code has yet to be compared with their partner's */
} matching;

bool hp_is_numbered_class(const char *name) {
    for (name = hp_java_simple_name(name); (name = strchr(name, '$')); name++)
        if (isdigit((unsigned char)name[1]))
            return true;
    return false;
}

bool hp_is_numbered_method(const char *name) {
    return (strncmp(name, "access$", 7) == 0 || strstr(name, "lambda$") ||
            strstr(name, "$lambda")) &&
           isdigit((unsigned char)name[strlen(name) - 1]);
}

static const char *without_numbers(hp_arena *arena, const char *text) {
    char *copy = hp_allocate(arena, strlen(text) + 1, 1);
    for (size_t size = 0; copy && *text; text++)
        if (!isdigit((unsigned char)*text) || !size || copy[size - 1] != '$')
            copy[size++] = *text;
    return copy ? copy : "";
}

static bool are_alike(hp_arena *arena, const char *one, const char *other) {
    return strcmp(without_numbers(arena, one), without_numbers(arena, other)) == 0;
}

static hp_error *thing_for(side *self, const hp_class *class, const hp_class_member *method,
                           thing **found) {
    HP_EACH (one, &self->all) {
        *found = *one;
        if ((*one)->class == class && (*one)->method == method)
            return NULL;
    }
    HP_NEW(self->work->arena, *found, 1);
    **found = (thing){class, .method = method};
    HP_PUSH(self->work->arena, &self->all, *found);
    return NULL;
}

/* Adds the numbered things that these instructions use, in order. */
static hp_error *add_used_in(side *self, const hp_bytecodes *code, hp_range part, things *used) {
    const hp_class *user = code->class;
    hp_java_references uses = {0};
    HP_TRY(hp_bytecodes_uses(code, part, &uses));
    HP_EACH (use, &uses) {
        const char *name = use->member.class_name;
        bool is_numbered[] = {hp_is_numbered_class(name), hp_is_numbered_method(use->member.name)};
        if ((!is_numbered[0] && !is_numbered[1]) || !hp_same_nest(name, user->name))
            continue;
        const hp_class *class =
            self->is_new ? hp_new_class(self->work, name) : hp_old_class(self->work, name);
        const hp_class_member *target = class ? hp_class_find(&class->methods, &use->member) : NULL;
        for (size_t is_method = 0; class && is_method < (target ? 2 : 1); is_method++) {
            thing *found = NULL;
            if (!is_numbered[is_method])
                continue;
            HP_TRY(thing_for(self, class, is_method ? target : NULL, &found));
            found->is_used = true;
            HP_PUSH(self->work->arena, used, found);
        }
    }
    return NULL;
}

static hp_error *add_used(side *self, const hp_class *user, const hp_class_member *method,
                          things *used) {
    hp_bytecodes code;
    HP_TRY(hp_bytecodes_read(user, method, &code));
    return add_used_in(self, &code, hp_all_bytecodes(&code), used);
}

/* A lambda is a thing of its own, and no part of its class. */
static bool belongs_to(const thing *whole, const hp_class_member *method) {
    return whole->method ? method == whole->method : !hp_is_numbered_method(method->id.name);
}

static void put_text(hp_buffer *out, const char *text) {
    hp_put(out, text, strlen(text));
    hp_put(out, " ", 1);
}

/* What existing objects and their callers rely on. */
static const char *shape_of(hp_arena *arena, const thing *one) {
    hp_buffer out = {.arena = arena};
    put_text(&out, one->class->name);
    HP_EACH (supertype, &one->class->supertypes)
        put_text(&out, one->method ? "" : *supertype);
    HP_EACH (field, &one->class->fields)
        if (!one->method && !(field->flags & HP_JAVA_STATIC))
            put_text(&out, hp_format(arena, "%s %s", field->id.name, field->id.descriptor));
    HP_EACH (method, &one->class->methods)
        if (belongs_to(one, method) && (one->method || !(method->flags & HP_JAVA_PRIVATE)))
            put_text(&out, hp_format(arena, "%s %s %d", one->method ? "" : method->id.name,
                                     method->id.descriptor, method->flags & HP_JAVA_STATIC));
    hp_put(&out, NULL, 1);
    return out.bytes ? without_numbers(arena, (const char *)out.bytes) : "";
}

static hp_error *find_essence(side *self, thing *root) {
    hp_arena *arena = self->work->arena;
    hp_buffer out = {.arena = arena};
    things pending = {0};
    if (root->essence)
        return NULL;
    self->visits++;
    HP_PUSH(arena, &pending, root);
    for (size_t i = 0; i < pending.count; i++) {
        thing *one = pending.items[i];
        if (one->visited_by == self->visits)
            continue;
        one->visited_by = self->visits;
        put_text(&out, shape_of(arena, one));
        HP_EACH (method, &one->class->methods) {
            const char *code = "";
            if (!belongs_to(one, method))
                continue;
            HP_TRY(hp_spell_method(one->class, method, NULL, &code));
            put_text(&out, code);
            HP_TRY(add_used(self, one->class, method, &pending));
        }
    }
    hp_put(&out, NULL, 1);
    HP_TRY(hp_arena_check(arena));
    root->essence = without_numbers(arena, (const char *)out.bytes);
    return NULL;
}

static bool is_table(const thing *one) {
    return !one->method && one->class->flags & HP_JAVA_SYNTHETIC;
}

static bool is_accessor(const thing *one) {
    return one->method && strncmp(one->method->id.name, "access$", 7) == 0;
}

/* The name that a new class has in the running program, or NULL if it has none yet. */
static const char *old_name_of(const matching *self, const hp_class *class) {
    HP_EACH (one, &self->new.all)
        if ((*one)->class == class && !(*one)->method && (*one)->partner)
            return (*one)->partner->class->name;
    return hp_is_numbered_class(class->name) ? NULL : class->name;
}

typedef enum {
    SAME_PLACE,
    SAME_CODE
} evidence;

static hp_error *try_pair(matching *self, thing *old, thing *new, evidence why) {
    const char *owner = new->method ? old_name_of(self, new->class) : old->class->name;
    if (old->partner || new->partner || !old->method != !new->method || !owner ||
        strcmp(owner, old->class->name) != 0 ||
        strcmp(shape_of(self->arena, old), shape_of(self->arena, new)) != 0)
        return NULL;
    /* A table is filled once, and an accessor serves classes that the fix may not have. */
    if (why == SAME_CODE || is_table(new) || is_accessor(new)) {
        HP_TRY(find_essence(&self->old, old));
        HP_TRY(find_essence(&self->new, new));
        if (strcmp(old->essence, new->essence) != 0)
            return NULL;
    }
    old->partner = new;
    new->partner = old;
    HP_PUSH(self->arena, &self->paired, new);
    return NULL;
}

static hp_error *pair_within(matching *self, const hp_class *old_class,
                             const hp_class_member *old_method, const hp_class *new_class,
                             const hp_class_member *new_method) {
    things old = {0};
    things new = {0};
    const char *texts[2] = {"", ""};
    HP_TRY(add_used(&self->old, old_class, old_method, &old));
    HP_TRY(add_used(&self->new, new_class, new_method, &new));
    if (!new.count || old.count != new.count)
        return NULL;
    HP_TRY(hp_spell_method(old_class, old_method, NULL, &texts[0]));
    HP_TRY(hp_spell_method(new_class, new_method, NULL, &texts[1]));
    bool is_unchanged = are_alike(self->arena, texts[0], texts[1]);
    for (size_t i = 0; is_unchanged && i < new.count; i++)
        HP_TRY(try_pair(self, old.items[i], new.items[i], SAME_PLACE));
    return NULL;
}

/* A statement of a static initialiser that uses numbered things. */
typedef struct {
    const char *text;
    things used;
} statement;

typedef HP_VECTOR(statement) statements;

static hp_error *find_statements(side *self, const hp_class *class, statements *found) {
    hp_bytecodes code;
    hp_ranges parts;
    HP_TRY(hp_read_statements(class, &code, &parts));
    HP_EACH (part, &parts) {
        statement one = {0};
        HP_TRY(add_used_in(self, &code, *part, &one.used));
        if (!one.used.count)
            continue;
        HP_TRY(hp_spell_bytecodes(&code, *part, NULL, &one.text));
        one.text = without_numbers(self->work->arena, one.text);
        HP_PUSH(self->work->arena, found, one);
    }
    return NULL;
}

/* An initialiser may gain and lose the statements of whole fields, and the rest keep their order.
 */
static hp_error *pair_initialisers(matching *self, const hp_class *old_class,
                                   const hp_class *new_class) {
    statements old = {0};
    statements new = {0};
    size_t next = 0;
    HP_TRY(find_statements(&self->old, old_class, &old));
    HP_TRY(find_statements(&self->new, new_class, &new));
    HP_EACH (one, &new) {
        size_t at = next;
        while (at < old.count && strcmp(old.items[at].text, one->text) != 0)
            at++;
        if (at == old.count || old.items[at].used.count != one->used.count)
            continue;
        next = at + 1;
        for (size_t i = 0; i < one->used.count; i++)
            HP_TRY(try_pair(self, old.items[at].used.items[i], one->used.items[i], SAME_PLACE));
    }
    return NULL;
}

static hp_error *pair_methods(matching *self, const hp_class *old, const hp_class *new) {
    HP_EACH (method, &new->methods)
        HP_EACH (twin, &old->methods)
            if (strcmp(method->id.name, twin->id.name) == 0 &&
                !hp_is_numbered_method(method->id.name) &&
                are_alike(self->arena, method->id.descriptor, twin->id.descriptor))
                HP_TRY(pair_within(self, old, twin, new, method));
    return pair_initialisers(self, old, new);
}

static hp_error *follow_pairs(matching *self) {
    while (self->paired.count) {
        const thing *new = self->paired.items[--self->paired.count];
        const thing *old = new->partner;
        HP_TRY(new->method ? pair_within(self, old->class, old->method, new->class, new->method)
                           : pair_methods(self, old->class, new->class));
    }
    return NULL;
}

/* Notes the class's numbered things, and those that it uses. */
static hp_error *gather(side *self, const hp_class *class) {
    thing *found = NULL;
    if (hp_is_numbered_class(class->name))
        HP_TRY(thing_for(self, class, NULL, &found));
    HP_EACH (method, &class->methods) {
        if (hp_is_numbered_method(method->id.name))
            HP_TRY(thing_for(self, class, method, &found));
        HP_TRY(add_used(self, class, method, &(things){0}));
    }
    return NULL;
}

/* A local class has a name after its number, and code may cast the program's objects to it. */
static bool is_local_class(const thing *one) {
    const char *name = one->class->name;
    return !one->method && !isdigit((unsigned char)name[strlen(name) - 1]);
}

static hp_error *pair_the_rest(matching *self) {
    for (int is_method = 0; is_method <= 1; is_method++) {
        for (size_t i = 0; i < self->new.all.count; i++) {
            thing *new = self->new.all.items[i];
            for (size_t j = 0; !!new->method == is_method &&j < self->old.all.count; j++)
                HP_TRY(try_pair(self, self->old.all.items[j], new,
                                is_local_class(new) ? SAME_PLACE : SAME_CODE));
            HP_TRY(follow_pairs(self));
        }
    }
    return NULL;
}

static hp_error *note_names(const matching *self, hp_new_names *names) {
    hp_fixing *work = self->new.work;
    HP_EACH (each, &self->new.all) {
        const thing *new = *each;
        const thing *old = new->partner;
        hp_java_member id =
            new->method ? new->method->id : (hp_java_member){new->class->name, "", ""};
        const char *name = new->method ? id.name : id.class_name;
        const char *to = hp_format(self->arena, "%s%s", name, new->method ? "$new" : work->suffix);
        if (old)
            to = old->method ? old->method->id.name : old->class->name;
        if (strcmp(to, name) != 0 && hp_fixed_class_named(work, id.class_name))
            HP_PUSH(self->arena, names, (hp_new_name){id, to, is_table(new)});
        if (!old && !is_table(new) && !is_accessor(new) && new->is_used &&
            hp_old_class(work, id.class_name) &&
            (!new->method || hp_class_find(&hp_old_class(work, id.class_name)->methods, &id)))
            HP_TRY(hp_fix_note(work, "objects that were made from the old %s keep its code",
                               hp_member_text(work, &id)));
    }
    return NULL;
}

static hp_error *match_nest(hp_fixing *work, hp_range nest, hp_new_names *names) {
    matching self = {work->arena, {.work = work}, .new = {work, .is_new = true}};
    for (size_t i = nest.start; i < nest.end; i++) {
        const hp_fixed_class *class = &work->classes.items[i];
        HP_TRY(gather(&self.new, &class->new));
        if (class->old)
            HP_TRY(gather(&self.old, class->old));
    }
    for (size_t i = 0; i < self.old.all.count; i++)
        if (!self.old.all.items[i]->method)
            HP_TRY(gather(&self.old, self.old.all.items[i]->class));
    for (size_t i = nest.start; i < nest.end; i++) {
        const hp_fixed_class *class = &work->classes.items[i];
        if (hp_is_numbered_class(class->new.name))
            continue;
        if (class->old)
            HP_TRY(pair_methods(&self, class->old, &class->new));
        else
            HP_PUSH(work->arena, names,
                    (hp_new_name){{class->new.name, "", ""}, .to = hp_companion_name(work, class)});
    }
    HP_TRY(follow_pairs(&self));
    HP_TRY(pair_the_rest(&self));
    return note_names(&self, names);
}

hp_error *hp_choose_names(hp_fixing *work, hp_new_names *names) {
    for (hp_range nest = {0}; nest.start < work->classes.count; nest.start = nest.end) {
        const char *first = work->classes.items[nest.start].new.name;
        while (nest.end < work->classes.count &&
               hp_same_nest(first, work->classes.items[nest.end].new.name))
            nest.end++;
        if (hp_is_numbered_class(first) && hp_old_class(work, first))
            HP_TRY(hp_obstacle(work,
                               "%s has a number that may have changed its meaning; give the class "
                               "that it is nested in too",
                               hp_java_dotted(work->arena, first)));
        HP_TRY(match_nest(work, nest, names));
    }
    return NULL;
}
