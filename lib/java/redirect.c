/* Checks that one method can forward its calls to another. The JVM accepts many forwarding bodies
 * that throw only when they are first called. */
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
} redirection;

typedef HP_VECTOR(const hp_class_member *) method_list;

static const char *listed(hp_arena *arena, const method_list *methods) {
    const char *list = "";
    for (size_t i = 0; i < methods->count && i < MAX_LISTED; i++)
        list = hp_format(arena, "%s\n%s", list, hp_java_place(arena, &methods->items[i]->id));
    return hp_format(arena, "%s%s", list, methods->count > MAX_LISTED ? "\n..." : "");
}

/* Bridge methods, which javac generates, match only when their exact descriptor is given. */
static hp_error *find_methods(hp_arena *arena, const hp_class *class, const hp_java_member *typed,
                              method_list *found) {
    method_list overloads = {0};
    method_list all = {0};
    HP_EACH (method, &class->methods) {
        bool is_named = strcmp(method->id.name, typed->name) == 0;
        if (is_named && hp_java_descriptor_matches(typed->descriptor, method->id.descriptor) &&
            (!(method->flags & HP_JAVA_BRIDGE) ||
             strcmp(typed->descriptor, method->id.descriptor) == 0))
            HP_PUSH(arena, found, method);
        if (*method->id.name != '<')
            HP_PUSH(arena, is_named ? &overloads : &all, method);
    }
    if (found->count)
        return NULL;
    if (overloads.count)
        return hp_refuse("there is no %s; these have that name:%s", hp_java_place(arena, typed),
                         listed(arena, &overloads));
    return hp_refuse(
        "%s declares no method %s; name an inherited one by the class that declares it. It has:%s",
        hp_java_dotted(arena, class->name), typed->name, listed(arena, &all));
}

static hp_error *ambiguous(hp_arena *arena, const hp_java_member *typed, const method_list *found) {
    return hp_refuse("%s is ambiguous; name one of these %zu:%s", hp_java_place(arena, typed),
                     found->count, listed(arena, found));
}

static hp_error *check_assignable(const redirection *redirect, const char *given,
                                  const char *wanted, const char *what) {
    hp_jvm *jvm = redirect->jvm;
    const char *const types[] = {given, wanted};
    uint32_t handles[2] = {0};
    if (strcmp(given, wanted) == 0)
        return NULL;
    for (size_t i = 0; i < 2 && given[1] && wanted[1]; i++) {
        const char *name = *types[i] == 'L' ? hp_format(jvm->arena, "%.*s",
                                                        (int)strlen(types[i]) - 2, types[i] + 1)
                                            : types[i];
        HP_TRY(hp_jvm_resolve(jvm, redirect->from_class->handle, name, HP_JAVA_LOAD, &handles[i]));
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

static hp_error *check_signature(const redirection *redirect, const hp_class_member *to,
                                 bool *drops_receiver) {
    hp_arena *arena = redirect->jvm->arena;
    hp_strings given = {0};
    hp_strings wanted = {0};
    HP_TRY(types_of(arena, redirect->from, &given));
    HP_TRY(types_of(arena, to, &wanted));
    bool has_receiver = !(redirect->from->flags & HP_JAVA_STATIC);
    *drops_receiver = has_receiver && to->flags & HP_JAVA_STATIC && given.count == wanted.count + 1;
    if (given.count - *drops_receiver != wanted.count || !given.items || !wanted.items)
        return hp_refuse("it would be given %zu arguments and takes %zu, counting `this`",
                         given.count - 1, wanted.count - 1);
    for (size_t i = *drops_receiver; i + 1 < given.count; i++)
        HP_TRY(check_assignable(redirect, given.items[i], wanted.items[i - *drops_receiver],
                                has_receiver && i == 0
                                    ? "`this`"
                                    : hp_format(arena, "argument %zu", i + !has_receiver)));
    return check_assignable(redirect, wanted.items[wanted.count - 1], given.items[given.count - 1],
                            "its result");
}

/* Among overloads it takes the one with the source's descriptor, or else the only one that fits. */
static hp_error *choose_destination(const redirection *redirect, hp_java_forwarding *forwarding,
                                    const hp_class_member **to) {
    hp_arena *arena = redirect->jvm->arena;
    method_list found = {0};
    method_list fitting = {0};
    HP_TRY(find_methods(arena, &redirect->to_class.base, &forwarding->to, &found));
    HP_EACH (one, &found) {
        *to = *one;
        if (strcmp((*one)->id.descriptor, redirect->from->id.descriptor) == 0 || found.count == 1)
            return NULL;
        if (hp_succeeded(check_signature(redirect, *one, &forwarding->drops_receiver)))
            HP_PUSH(arena, &fitting, *one);
    }
    if (fitting.count != 1)
        return ambiguous(arena, &forwarding->to, fitting.count ? &fitting : &found);
    *to = fitting.items[0];
    return NULL;
}

/* invokespecial goes to the very method that was named, whatever overrides it. */
static uint8_t choose_use(const redirection *redirect, const hp_class_member *to) {
    bool is_interface = redirect->to_class.base.flags & HP_JAVA_INTERFACE;
    bool is_own = strcmp(redirect->from_class->name, redirect->to_class.name) == 0;
    if (to->flags & HP_JAVA_STATIC)
        return HP_JAVA_INVOKE_STATIC;
    bool has_code = hp_size(to->code) || to->flags & HP_JAVA_NATIVE;
    if (!(redirect->from->flags & HP_JAVA_STATIC) && has_code && (is_own || !is_interface))
        return HP_JAVA_INVOKE_SPECIAL;
    return is_interface ? HP_JAVA_INVOKE_INTERFACE : HP_JAVA_INVOKE_VIRTUAL;
}

static hp_error *find_source(redirection *redirect, const hp_java_member *typed) {
    hp_arena *arena = redirect->jvm->arena;
    method_list found = {0};
    HP_TRY(hp_jvm_class(redirect->jvm, typed->class_name, &redirect->from_class));
    HP_TRY(hp_jvm_read_base(redirect->jvm, redirect->from_class));
    HP_TRY(find_methods(arena, &redirect->from_class->base, typed, &found));
    if (found.count != 1)
        return ambiguous(arena, typed, &found);
    redirect->from = found.items[0];
    redirect->from_place = hp_java_place(arena, &redirect->from->id);
    if (redirect->from->flags & HP_JAVA_NATIVE)
        return hp_refuse("%s is native; patch its C function, which `symbols PID 'Java_*'` lists",
                         redirect->from_place);
    if (!hp_size(redirect->from->code))
        return hp_refuse("%s is abstract; redirect the methods that implement it",
                         redirect->from_place);
    if (redirect->from->is_intrinsic)
        return hp_refuse(
            "%s is an intrinsic: the JVM's compilers would go on using code of their own for it",
            redirect->from_place);
    return NULL;
}

static hp_error *check_redirection(redirection *redirect, hp_java_forwarding *forwarding,
                                   const hp_class_member *to) {
    hp_jvm *jvm = redirect->jvm;
    HP_TRY(check_signature(redirect, to, &forwarding->drops_receiver));
    forwarding->to = to->id;
    forwarding->use = choose_use(redirect, to);
    forwarding->is_interface = redirect->to_class.base.flags & HP_JAVA_INTERFACE;
    if (forwarding->use != HP_JAVA_INVOKE_STATIC && forwarding->use != HP_JAVA_INVOKE_SPECIAL &&
        strcmp(to->id.name, redirect->from->id.name) == 0 &&
        strcmp(to->id.descriptor, redirect->from->id.descriptor) == 0)
        return hp_refuse("the call would come straight back, since the one overrides the other");
    HP_TRY(hp_jvm_link(jvm, redirect->from_class->handle, redirect->to_class.handle, &to->id,
                       forwarding->use));
    /* The class is initialised now, so that an exception there is ours and not the program's. */
    return hp_jvm_resolve(jvm, redirect->from_class->handle, redirect->to_class.name,
                          jvm->options->dry_run ? HP_JAVA_LOAD : HP_JAVA_INITIALISE,
                          &redirect->to_class.handle);
}

hp_error *hp_check_redirect(hp_jvm *jvm, hp_java_edit *edit) {
    hp_java_forwarding *forwarding = &edit->forwarding;
    redirection redirect = {jvm, .to_class.name = forwarding->to.class_name};
    const hp_class_member *to = NULL;
    if (*edit->from.name == '<' || *forwarding->to.name == '<')
        return hp_refuse(
            "constructors and initialisers cannot be redirected; apply a recompiled class");
    HP_TRY(find_source(&redirect, &edit->from));
    edit->from = redirect.from->id;
    hp_error *error = hp_jvm_resolve(jvm, redirect.from_class->handle, redirect.to_class.name,
                                     HP_JAVA_LOAD, &redirect.to_class.handle);
    if (error)
        return hp_explain(hp_jvm_no_such_class(jvm, redirect.to_class.name, error),
                          "in the loader of %s", hp_java_dotted(jvm->arena, edit->from.class_name));
    HP_TRY(hp_jvm_read_base(jvm, &redirect.to_class));
    HP_TRY(choose_destination(&redirect, forwarding, &to));
    if (to && (error = check_redirection(&redirect, forwarding, to)))
        return hp_explain(error, "%s cannot take the calls of %s",
                          hp_java_place(jvm->arena, &to->id), redirect.from_place);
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
    if (!from ||
        !hp_succeeded(hp_jvm_resolve(jvm, from->handle, class.name, HP_JAVA_LOAD, &class.handle)))
        return NULL;
    HP_TRY(hp_jvm_compose(jvm, &class, HP_WITHOUT_REDIRECTS, &code));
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

hp_error *hp_check_cycles(hp_jvm *jvm, const hp_java_patch *patch) {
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
