/* Checks that one method can forward its calls to another. The JVM accepts many forwarding bodies
 * that throw only when they are first called. */
#include "java/change/change.h"

#include "java/patch/compose.h"

#include <string.h>

enum {
    MAX_CHAIN = 64
};

typedef struct {
    hp_jvm *jvm;
    uint32_t from_handle, to_handle;
    hp_class from_class, to_class;
    const hp_class_member *from;
} redirection;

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
        HP_TRY(hp_jvm_resolve(jvm, redirect->from_handle, name, HP_JAVA_LOAD, &handles[i]));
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
static hp_error *choose_destination(const redirection *redirect, hp_java_edit *edit,
                                    const hp_class_member **to) {
    hp_arena *arena = redirect->jvm->arena;
    hp_method_list found = {0};
    hp_method_list fitting = {0};
    HP_TRY(hp_find_methods(&redirect->to_class, &edit->to.member, &found));
    HP_EACH (one, &found) {
        *to = *one;
        if (strcmp((*one)->id.descriptor, redirect->from->id.descriptor) == 0 || found.count == 1)
            return NULL;
        if (hp_succeeded(check_signature(redirect, *one, &edit->drops_receiver)))
            HP_PUSH(arena, &fitting, *one);
    }
    if (fitting.count != 1)
        return hp_ambiguous_method(arena, &edit->to.member, fitting.count ? &fitting : &found);
    *to = fitting.items[0];
    return NULL;
}

/* invokespecial goes to the very method that was named, whatever overrides it. */
static uint8_t choose_use(const redirection *redirect, const hp_class_member *to) {
    bool is_interface = redirect->to_class.flags & HP_JAVA_INTERFACE;
    bool is_own = strcmp(redirect->from_class.name, redirect->to_class.name) == 0;
    if (to->flags & HP_JAVA_STATIC)
        return HP_JAVA_INVOKE_STATIC;
    bool has_code = hp_has_code(to) || to->flags & HP_JAVA_NATIVE;
    if (!(redirect->from->flags & HP_JAVA_STATIC) && has_code && (is_own || !is_interface))
        return HP_JAVA_INVOKE_SPECIAL;
    return is_interface ? HP_JAVA_INVOKE_INTERFACE : HP_JAVA_INVOKE_VIRTUAL;
}

static hp_error *find_source(redirection *redirect, const hp_java_member *typed) {
    hp_method_list found = {0};
    HP_TRY(hp_jvm_read_class(redirect->jvm, redirect->from_handle, &redirect->from_class));
    HP_TRY(hp_find_methods(&redirect->from_class, typed, &found));
    if (found.count != 1)
        return hp_ambiguous_method(redirect->jvm->arena, typed, &found);
    redirect->from = found.items[0];
    return hp_check_changeable(&redirect->from_class, redirect->from);
}

static hp_error *check_redirection(redirection *redirect, hp_java_edit *edit,
                                   const hp_class_member *to) {
    HP_TRY(check_signature(redirect, to, &edit->drops_receiver));
    edit->to = (hp_java_reference){to->id, choose_use(redirect, to),
                                   .is_interface = redirect->to_class.flags & HP_JAVA_INTERFACE};
    if (edit->to.use != HP_JAVA_INVOKE_STATIC && edit->to.use != HP_JAVA_INVOKE_SPECIAL &&
        strcmp(to->id.name, redirect->from->id.name) == 0 &&
        strcmp(to->id.descriptor, redirect->from->id.descriptor) == 0)
        return hp_refuse("the call would come straight back, since the one overrides the other");
    return hp_jvm_link(redirect->jvm, redirect->from_handle, redirect->to_handle, &edit->to);
}

static bool is_same(const hp_java_member *typed, const hp_java_member *method) {
    return strcmp(typed->name, method->name) == 0 &&
           hp_java_class_matches(typed->class_name, method->class_name) &&
           (!*method->descriptor ||
            hp_java_descriptor_matches(typed->descriptor, method->descriptor));
}

static hp_error *check_calls_back(hp_jvm *jvm, const hp_java_edit *edit, const hp_class *class,
                                  const hp_class_member *to) {
    const char *places[] = {hp_java_place(jvm->arena, &to->id),
                            hp_java_place(jvm->arena, &edit->from)};
    bool has_branched = false;
    hp_bytecodes code;
    HP_TRY(hp_bytecodes_read(class, to, &code));
    HP_EACH (one, &code.instructions) {
        hp_java_reference used;
        has_branched = has_branched || hp_bytecode_branch(&code, one, 0, &(hp_branch){0});
        if (!hp_bytecode_reference(&code, one, &used) || !is_same(&edit->from, &used.member))
            continue;
        if (!has_branched)
            return hp_refuse("%s always calls %s, whose place it takes, and would never return",
                             places[0], places[1]);
        hp_notice(jvm->program, "%s calls %s, and such calls now come back to it", places[0],
                  places[1]);
    }
    return NULL;
}

static hp_error *resolve_in(hp_jvm *jvm, const hp_java_patch *patch, hp_java_edit *edit,
                            uint32_t handle) {
    redirection redirect = {jvm, .from_handle = handle};
    const char *name = edit->to.member.class_name;
    const hp_class_member *to = NULL;
    HP_TRY(find_source(&redirect, &edit->from));
    edit->from = redirect.from->id;
    HP_EACH (added, &patch->edits)
        if (added->kind == HP_JAVA_ADD)
            HP_TRY(hp_jvm_define(jvm, handle, added->class_file));
    hp_error *error = hp_jvm_resolve(jvm, handle, name, HP_JAVA_LOAD, &redirect.to_handle);
    if (error)
        return hp_explain(hp_jvm_no_such_class(jvm, name, error), "in the loader of %s",
                          hp_java_dotted(jvm->arena, edit->from.class_name));
    HP_TRY(hp_jvm_read_class(jvm, redirect.to_handle, &redirect.to_class));
    HP_TRY(choose_destination(&redirect, edit, &to));
    if (to && (error = check_redirection(&redirect, edit, to)))
        return hp_explain(error, "%s cannot take the calls of %s",
                          hp_java_place(jvm->arena, &to->id),
                          hp_java_place(jvm->arena, &edit->from));
    return to ? check_calls_back(jvm, edit, &redirect.to_class, to) : NULL;
}

/* Without a source to go by, only a destination that comes along can be looked at. */
static hp_error *check_waiting(hp_jvm *jvm, const hp_java_patch *patch, const hp_java_edit *edit) {
    HP_EACH (added, &patch->edits) {
        hp_method_list found = {0};
        hp_class class;
        if (added->kind != HP_JAVA_ADD ||
            strcmp(added->from.class_name, edit->to.member.class_name) != 0)
            continue;
        HP_TRY(hp_class_read(jvm->arena, added->class_file, &class));
        HP_TRY(hp_find_methods(&class, &edit->to.member, &found));
        HP_EACH (to, &found)
            HP_TRY(check_calls_back(jvm, edit, &class, *to));
    }
    return NULL;
}

hp_error *hp_resolve_redirect(hp_jvm *jvm, const hp_java_patch *patch, hp_java_edit *edit) {
    hp_java_copies copies = {0};
    if (!strchr(edit->from.class_name, '*'))
        HP_TRY(hp_jvm_find_copies(jvm, edit->from.class_name, patch->loader, &copies));
    return copies.count ? resolve_in(jvm, patch, edit, copies.items[0].handle)
                        : check_waiting(jvm, patch, edit);
}

static const hp_java_member *redirected_to(const hp_jvm *jvm, const hp_java_member *method) {
    const hp_java_member *to = NULL;
    HP_EACH (patch, &jvm->ledger.patches)
        HP_EACH (edit, &patch->edits)
            if (patch->is_wanted && edit->kind <= HP_JAVA_SET && is_same(&edit->from, method))
                to = edit->kind == HP_JAVA_REDIRECT ? &edit->to.member : NULL;
    return to;
}

hp_error *hp_check_cycles(const hp_jvm *jvm, const hp_java_patch *patch) {
    HP_EACH (edit, &patch->edits) {
        const char *place = hp_java_place(jvm->arena, &edit->from);
        const hp_java_member *last = &edit->to.member;
        for (const hp_java_edit *earlier = patch->edits.items;
             edit->kind <= HP_JAVA_SET && earlier < edit; earlier++)
            if (hp_compare_members(&earlier->from, &edit->from) == 0)
                return hp_refuse("%s is named twice", place);
        for (int steps = 0; edit->kind == HP_JAVA_REDIRECT && (last = redirected_to(jvm, last));)
            if (++steps == MAX_CHAIN)
                return hp_refuse("redirecting %s makes a circle, from which no call would return",
                                 place);
    }
    return NULL;
}
