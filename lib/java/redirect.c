/* Whether one method can pass its calls to another. The JVM would accept many that fail only when
 * they are called. */
#include "java/classes.h"

#include <string.h>

enum {
    MAX_LISTED = 20,
    MAX_CHAIN = 64
};

typedef struct {
    hp_jvm *jvm;
    hp_java_class *from_class, to_class;
    const hp_class_member *from;
    const char *from_place;
} pairing;

typedef HP_VECTOR(const hp_class_member *) choices;

static const char *listed(hp_arena *arena, const choices *methods) {
    const char *list = "";
    for (size_t i = 0; i < methods->count && i < MAX_LISTED; i++)
        list = hp_format(arena, "%s\n%s", list, hp_java_place(arena, &methods->items[i]->id));
    return hp_format(arena, "%s%s", list, methods->count > MAX_LISTED ? "\n..." : "");
}

/* A bridge is the compiler's stand-in for a method of the same name, and counts only if named. */
static hp_error *find_methods(hp_arena *arena, const hp_class *class, const hp_java_member *typed,
                              choices *found) {
    choices namesakes = {0};
    choices all = {0};
    HP_EACH (method, &class->methods) {
        bool is_named = strcmp(method->id.name, typed->name) == 0;
        if (is_named && hp_java_descriptor_matches(typed->descriptor, method->id.descriptor) &&
            (!(method->flags & HP_JAVA_BRIDGE) ||
             strcmp(typed->descriptor, method->id.descriptor) == 0))
            HP_PUSH(arena, found, method);
        if (*method->id.name != '<')
            HP_PUSH(arena, is_named ? &namesakes : &all, method);
    }
    if (found->count)
        return NULL;
    if (namesakes.count)
        return hp_refuse("there is no %s; these have that name:%s", hp_java_place(arena, typed),
                         listed(arena, &namesakes));
    return hp_refuse(
        "%s declares no method %s; name an inherited one by the class that declares it. It has:%s",
        hp_java_dotted(arena, class->name), typed->name, listed(arena, &all));
}

static hp_error *ambiguous(hp_arena *arena, const hp_java_member *typed, const choices *found) {
    return hp_refuse("%s is ambiguous; name one of these %zu:%s", hp_java_place(arena, typed),
                     found->count, listed(arena, found));
}

static hp_error *check_assignable(const pairing *pair, const char *given, const char *wanted,
                                  const char *what) {
    hp_jvm *jvm = pair->jvm;
    const char *const types[] = {given, wanted};
    uint32_t handles[2] = {0};
    if (strcmp(given, wanted) == 0)
        return NULL;
    for (size_t i = 0; i < 2 && given[1] && wanted[1]; i++) {
        const char *name = *types[i] == 'L' ? hp_format(jvm->arena, "%.*s",
                                                        (int)strlen(types[i]) - 2, types[i] + 1)
                                            : types[i];
        HP_TRY(hp_jvm_resolve(jvm, pair->from_class->handle, name, false, &handles[i]));
    }
    hp_agent_message message = {HP_AGENT_ASSIGNABLE, handles[0], handles[1], 0};
    if (handles[0])
        HP_TRY(hp_agent_ask(jvm->agent, &message, (hp_bytes){0}, NULL));
    return message.other ? NULL
                         : hp_refuse("%s is %s, where %s is needed", what,
                                     hp_java_type_name(jvm->arena, given),
                                     hp_java_type_name(jvm->arena, wanted));
}

/* The receiver, if there is one, comes first, and the result last. */
static hp_error *types_of(hp_arena *arena, const hp_class_member *method, hp_strings *types) {
    if (!(method->flags & HP_JAVA_STATIC))
        HP_PUSH(arena, types, hp_format(arena, "L%s;", method->id.class_name));
    return hp_java_types(arena, method->id.descriptor, types)
               ? NULL
               : hp_refuse("its signature is malformed");
}

static hp_error *check_signature(const pairing *pair, const hp_class_member *to,
                                 bool *drops_receiver) {
    hp_arena *arena = pair->jvm->arena;
    hp_strings given = {0};
    hp_strings wanted = {0};
    HP_TRY(types_of(arena, pair->from, &given));
    HP_TRY(types_of(arena, to, &wanted));
    bool has_receiver = !(pair->from->flags & HP_JAVA_STATIC);
    *drops_receiver = has_receiver && to->flags & HP_JAVA_STATIC && given.count == wanted.count + 1;
    if (given.count - *drops_receiver != wanted.count || !given.items || !wanted.items)
        return hp_refuse("it would be given %zu arguments and takes %zu, counting `this`",
                         given.count - 1, wanted.count - 1);
    for (size_t i = *drops_receiver; i + 1 < given.count; i++)
        HP_TRY(check_assignable(pair, given.items[i], wanted.items[i - *drops_receiver],
                                has_receiver && i == 0
                                    ? "`this`"
                                    : hp_format(arena, "argument %zu", i + !has_receiver)));
    return check_assignable(pair, wanted.items[wanted.count - 1], given.items[given.count - 1],
                            "its result");
}

/* Of several overloads, one that fits is meant; of several that fit, one of the same signature. */
static hp_error *choose_destination(const pairing *pair, hp_java_forwarding *forwarding,
                                    const hp_class_member **to) {
    hp_arena *arena = pair->jvm->arena;
    choices found = {0};
    choices fitting = {0};
    HP_TRY(find_methods(arena, &pair->to_class.base, &forwarding->to, &found));
    HP_EACH (one, &found) {
        *to = *one;
        if (strcmp((*one)->id.descriptor, pair->from->id.descriptor) == 0 || found.count == 1)
            return NULL;
        if (hp_succeeded(check_signature(pair, *one, &forwarding->drops_receiver)))
            HP_PUSH(arena, &fitting, *one);
    }
    if (fitting.count != 1)
        return ambiguous(arena, &forwarding->to, fitting.count ? &fitting : &found);
    *to = fitting.items[0];
    return NULL;
}

/* invokespecial goes to the very method that was named, whatever overrides it. */
static uint8_t choose_use(const pairing *pair, const hp_class_member *to) {
    bool is_interface = pair->to_class.base.flags & HP_JAVA_INTERFACE;
    bool is_own = strcmp(pair->from_class->name, pair->to_class.name) == 0;
    if (to->flags & HP_JAVA_STATIC)
        return HP_JAVA_INVOKE_STATIC;
    bool has_code = hp_size(to->code) || to->flags & HP_JAVA_NATIVE;
    if (!(pair->from->flags & HP_JAVA_STATIC) && has_code && (is_own || !is_interface))
        return HP_JAVA_INVOKE_SPECIAL;
    return is_interface ? HP_JAVA_INVOKE_INTERFACE : HP_JAVA_INVOKE_VIRTUAL;
}

static hp_error *find_source(pairing *pair, const hp_java_member *typed) {
    hp_arena *arena = pair->jvm->arena;
    choices found = {0};
    HP_TRY(hp_jvm_class(pair->jvm, typed->class_name, &pair->from_class));
    HP_TRY(hp_jvm_read_base(pair->jvm, pair->from_class));
    HP_TRY(find_methods(arena, &pair->from_class->base, typed, &found));
    if (found.count != 1)
        return ambiguous(arena, typed, &found);
    pair->from = found.items[0];
    pair->from_place = hp_java_place(arena, &pair->from->id);
    if (pair->from->flags & HP_JAVA_NATIVE)
        return hp_refuse("%s is native; patch its C function, which `symbols PID 'Java_*'` lists",
                         pair->from_place);
    if (!hp_size(pair->from->code))
        return hp_refuse("%s is abstract; redirect the methods that implement it",
                         pair->from_place);
    if (pair->from->is_intrinsic)
        return hp_refuse(
            "%s is an intrinsic: the JVM's compilers would go on using code of their own for it",
            pair->from_place);
    return NULL;
}

static hp_error *check_pair(pairing *pair, hp_java_forwarding *forwarding,
                            const hp_class_member *to) {
    hp_jvm *jvm = pair->jvm;
    HP_TRY(check_signature(pair, to, &forwarding->drops_receiver));
    forwarding->to = to->id;
    forwarding->use = choose_use(pair, to);
    forwarding->is_interface = pair->to_class.base.flags & HP_JAVA_INTERFACE;
    if (forwarding->use != HP_JAVA_INVOKE_STATIC && forwarding->use != HP_JAVA_INVOKE_SPECIAL &&
        strcmp(to->id.name, pair->from->id.name) == 0 &&
        strcmp(to->id.descriptor, pair->from->id.descriptor) == 0)
        return hp_refuse("the call would come straight back, since the one overrides the other");
    HP_TRY(hp_jvm_link(jvm, pair->from_class->handle, pair->to_class.handle, &to->id,
                       forwarding->use));
    /* A static initialiser that throws is to do so now, and not in the program's first call. */
    return hp_jvm_resolve(jvm, pair->from_class->handle, pair->to_class.name,
                          !jvm->options->dry_run, &pair->to_class.handle);
}

hp_error *hp_check_redirect(hp_jvm *jvm, hp_java_edit *edit) {
    hp_java_forwarding *forwarding = &edit->forwarding;
    pairing pair = {jvm, .to_class.name = forwarding->to.class_name};
    const hp_class_member *to = NULL;
    if (*edit->from.name == '<' || *forwarding->to.name == '<')
        return hp_refuse(
            "constructors and initialisers cannot be redirected; apply a recompiled class");
    HP_TRY(find_source(&pair, &edit->from));
    edit->from = pair.from->id;
    hp_error *error = hp_jvm_resolve(jvm, pair.from_class->handle, pair.to_class.name, false,
                                     &pair.to_class.handle);
    if (error)
        return hp_explain(hp_jvm_no_such_class(jvm, pair.to_class.name, error),
                          "in the loader of %s", hp_java_dotted(jvm->arena, edit->from.class_name));
    HP_TRY(hp_jvm_read_base(jvm, &pair.to_class));
    HP_TRY(choose_destination(&pair, forwarding, &to));
    if (to && (error = check_pair(&pair, forwarding, to)))
        return hp_explain(error, "%s cannot take the calls of %s",
                          hp_java_place(jvm->arena, &to->id), pair.from_place);
    return NULL;
}

static bool is_same(const hp_java_member *a, const hp_java_member *b) {
    return strcmp(a->name, b->name) == 0 && strcmp(a->class_name, b->class_name) == 0 &&
           strcmp(a->descriptor, b->descriptor) == 0;
}

static const hp_java_member *redirected_to(const hp_jvm *jvm, const hp_java_member *method) {
    const hp_java_member *to = NULL;
    HP_EACH (patch, &jvm->ledger)
        HP_EACH (edit, &patch->edits)
            if (patch->is_wanted && is_same(&edit->from, method))
                to = &edit->forwarding.to;
    return to;
}

static hp_error *check_calls_back(hp_jvm *jvm, const hp_java_edit *edit,
                                  const hp_java_member *last) {
    hp_java_class class = {.name = last->class_name};
    hp_class code;
    hp_java_references references = {0};
    const hp_java_class *from = hp_jvm_known_class(jvm, edit->from.class_name);
    if (!from || !hp_succeeded(hp_jvm_resolve(jvm, from->handle, class.name, false, &class.handle)))
        return NULL;
    HP_TRY(hp_jvm_compose(jvm, &class, false, &code));
    const hp_class_member *method = hp_class_find(&code.methods, last);
    if (method)
        HP_TRY(hp_class_references(&code, method, &references));
    HP_EACH (one, &references) {
        if (!is_same(&one->member, &edit->from))
            continue;
        if (one->is_certain)
            return hp_refuse("%s always calls %s, whose place it takes, and would never return",
                             hp_java_place(jvm->arena, last),
                             hp_java_place(jvm->arena, &edit->from));
        hp_notice(jvm->program, "%s calls %s, and such calls now come back to it",
                  hp_java_place(jvm->arena, last), hp_java_place(jvm->arena, &edit->from));
    }
    return NULL;
}

hp_error *hp_check_circles(hp_jvm *jvm, const hp_java_patch *patch) {
    HP_EACH (edit, &patch->edits) {
        const hp_java_member *last = &edit->forwarding.to;
        if (!*edit->from.name)
            continue;
        if (redirected_to(jvm, &edit->from) != last)
            return hp_refuse("%s is named twice", hp_java_place(jvm->arena, &edit->from));
        int steps = 0;
        for (const hp_java_member *next = NULL; (next = redirected_to(jvm, last)); last = next)
            if (++steps == MAX_CHAIN)
                return hp_refuse("redirecting %s makes a circle, from which no call would return",
                                 hp_java_place(jvm->arena, &edit->from));
        HP_TRY(check_calls_back(jvm, edit, last));
    }
    return NULL;
}
