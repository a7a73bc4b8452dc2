#include "java/classes.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHOWN = 8,
    MAX_HELD = 65536
};

static hp_bytes text_payload(const char *text) {
    return (hp_bytes){(const uint8_t *)text, strlen(text)};
}

static hp_error *read_ledger(hp_jvm *jvm) {
    const hp_process *process = jvm->program->process;
    hp_agent_state state;
    uint8_t *bytes = NULL;
    jvm->ledger = (hp_ledger){0};
    HP_TRY(hp_agent_find(process, &state));
    if (!state.ledger)
        return NULL;
    size_t size = hp_min(state.ledger_size, HP_AGENT_MAX_PAYLOAD);
    HP_NEW(jvm->arena, bytes, size);
    HP_TRY(hp_read(process, state.ledger, bytes, size));
    return hp_ledger_decode(jvm->arena, (hp_bytes){bytes, size}, &jvm->ledger);
}

hp_error *hp_jvm_open(hp_program *program, const hotpatch_options *options, hp_jvm *jvm) {
    *jvm = (hp_jvm){program->arena, program, options, .agent = NULL};
    return read_ledger(jvm);
}

static int compare_loaded(const void *a, const void *b) {
    return strcmp(((const hp_loaded_class *)a)->signature, ((const hp_loaded_class *)b)->signature);
}

static hp_error *list_loaded(hp_jvm *jvm) {
    hp_bytes all;
    HP_TRY(hp_agent_ask(jvm->agent, &(hp_agent_message){.code = HP_AGENT_CLASSES}, (hp_bytes){0},
                        &all));
    for (size_t at = 0; at < all.size;) {
        hp_loaded_class one = {(const char *)all.bytes + at, (uint32_t)jvm->loaded.count + 1};
        HP_PUSH(jvm->arena, &jvm->loaded, one);
        at += strlen(one.signature) + 1;
    }
    HP_SORT(&jvm->loaded, compare_loaded);
    return NULL;
}

static hp_error *add_class(hp_jvm *jvm, hp_java_class class) {
    hp_java_class *kept = NULL;
    HP_NEW(jvm->arena, kept, 1);
    *kept = class;
    HP_PUSH(jvm->arena, &jvm->classes, kept);
    return NULL;
}

hp_error *hp_jvm_connect(hp_jvm *jvm) {
    if (jvm->agent)
        return NULL;
    HP_TRY(hp_program_load_modules(jvm->program));
    HP_TRY(hp_vm_require(jvm->program, &jvm->vm));
    HP_TRY(hp_agent_connect(&jvm->vm, jvm->options, jvm->attach_mode, &jvm->agent));
    /* The ledger is read again: until it answered, the agent may have been finishing a commit
     * for a worker that had died. */
    HP_TRY(hp_reload_mappings(jvm->program->process));
    HP_TRY(read_ledger(jvm));
    HP_TRY(list_loaded(jvm));
    for (uint32_t i = 0; i < MAX_HELD; i++) {
        hp_agent_message message = {HP_AGENT_HELD, .subject = i};
        hp_bytes name;
        HP_TRY(hp_agent_try(jvm->agent, &message, (hp_bytes){0}, &name));
        if (message.code)
            break;
        HP_TRY(add_class(jvm, (hp_java_class){(const char *)name.bytes, message.subject,
                                              .is_held = true, .is_intact = message.other}));
    }
    return NULL;
}

hp_java_class *hp_jvm_known_class(const hp_jvm *jvm, const char *name) {
    HP_EACH (class, &jvm->classes)
        if (strcmp((*class)->name, name) == 0)
            return *class;
    return NULL;
}

static const hp_loaded_class *find_copies(const hp_jvm *jvm, const char *name, size_t *count) {
    const hp_loaded_class key = {hp_format(jvm->arena, "L%s;", name), 0};
    const hp_loaded_class *all = jvm->loaded.items;
    const hp_loaded_class *first =
        all ? bsearch(&key, all, jvm->loaded.count, sizeof key, compare_loaded) : NULL;
    while (first && first > all && compare_loaded(first - 1, &key) == 0)
        first--;
    for (*count = 0; first && first + *count < all + jvm->loaded.count &&
                     compare_loaded(first + *count, &key) == 0;)
        ++*count;
    return first;
}

size_t hp_jvm_count_copies(const hp_jvm *jvm, const char *name) {
    size_t count = 0;
    find_copies(jvm, name, &count);
    return count;
}

static hp_error *several_loaders(hp_jvm *jvm, const char *name, const hp_loaded_class *copies,
                                 size_t count) {
    const char *list = "";
    for (size_t i = 0; i < count && i < MAX_SHOWN; i++) {
        hp_agent_message message = {HP_AGENT_LOADER, .subject = copies[i].handle};
        hp_bytes loader;
        HP_TRY(hp_agent_ask(jvm->agent, &message, (hp_bytes){0}, &loader));
        list = loader.size ? hp_format(jvm->arena, "%s\n%s@%x", list,
                                       hp_java_type_name(jvm->arena, (const char *)loader.bytes),
                                       message.other)
                           : hp_format(jvm->arena, "%s\nthe boot loader", list);
    }
    return hp_refuse(
        "%zu class loaders each define a %s, and there is no telling which is meant:%s", count,
        hp_java_dotted(jvm->arena, name), list);
}

hp_error *hp_jvm_no_such_class(const hp_jvm *jvm, const char *name, hp_error *cause) {
    const char *ending = hp_format(jvm->arena, "%s;", basename(name));
    const char *list = "";
    size_t shown = 0;
    if (cause->code != HOTPATCH_REFUSED)
        return cause;
    HP_EACH (one, &jvm->loaded) {
        const char *start = one->signature + strlen(one->signature) -
                            hp_min(strlen(ending), strlen(one->signature));
        if (*one->signature == 'L' && start > one->signature &&
            (start == one->signature + 1 || strchr("/$", start[-1])) &&
            strcasecmp(start, ending) == 0 && shown++ < MAX_SHOWN)
            list = hp_format(jvm->arena, "%s\n%s", list,
                             hp_java_type_name(jvm->arena, one->signature));
    }
    hp_error *error = hp_refuse("the class %s cannot be found or loaded (%s)%s%s",
                                hp_java_dotted(jvm->arena, name), cause->message,
                                shown ? "\nLoaded classes of that name:" : "", list);
    return hp_first_error(error, cause);
}

hp_error *hp_jvm_resolve(hp_jvm *jvm, uint32_t from, const char *name, hp_java_resolution how,
                         uint32_t *handle) {
    hp_agent_message message = {HP_AGENT_LOAD, from, how == HP_JAVA_INITIALISE, 0};
    HP_TRY(
        hp_agent_ask(jvm->agent, &message, text_payload(hp_java_dotted(jvm->arena, name)), NULL));
    *handle = message.subject;
    return NULL;
}

hp_error *hp_jvm_class(hp_jvm *jvm, const char *name, hp_java_class **class) {
    size_t count = 0;
    const hp_loaded_class *copies = find_copies(jvm, name, &count);
    uint32_t handle = copies ? copies->handle : 0;
    if (copies && count > 1)
        return several_loaders(jvm, name, copies, count);
    *class = hp_jvm_known_class(jvm, name);
    if (*class && (*class)->handle)
        return NULL;
    uint32_t sibling = jvm->classes.count ? jvm->classes.items[jvm->classes.count - 1]->handle : 0;
    if (!handle &&
        !(sibling && hp_succeeded(hp_jvm_resolve(jvm, sibling, name, HP_JAVA_LOAD, &handle)))) {
        hp_error *error = hp_jvm_resolve(jvm, 0, name, HP_JAVA_LOAD, &handle);
        if (error)
            return hp_jvm_no_such_class(jvm, name, error);
    }
    if (!*class) {
        HP_TRY(add_class(jvm, (hp_java_class){.name = name}));
        *class = jvm->classes.items[jvm->classes.count - 1];
    }
    /* A patch that still names this class was made for a copy that has been unloaded. */
    HP_EACH (patch, &jvm->ledger)
        HP_EACH (edit, &patch->edits)
            if (patch->is_on && patch->is_wanted && strcmp(edit->from.class_name, name) == 0)
                return hp_refuse("%s changed a %s that has since been unloaded; revert that first",
                                 patch->name, hp_java_dotted(jvm->arena, name));
    **class = (hp_java_class){name, handle, .is_intact = true};
    return NULL;
}

hp_error *hp_jvm_read_base(hp_jvm *jvm, hp_java_class *class) {
    hp_bytes file;
    if (class->has_base)
        return NULL;
    hp_error *error =
        hp_agent_ask(jvm->agent, &(hp_agent_message){HP_AGENT_BYTES, .subject = class->handle},
                     (hp_bytes){0}, &file);
    if (!error)
        error = hp_class_read(jvm->arena, file, &class->base);
    class->has_base = !error;
    return error ? hp_explain(error, "the JVM does not give out the code of %s",
                              hp_java_dotted(jvm->arena, class->name))
                 : NULL;
}

hp_error *hp_jvm_link(hp_jvm *jvm, uint32_t from, uint32_t owner, const hp_java_member *member,
                      hp_java_use use) {
    const char *finder = use == HP_JAVA_INVOKE_STATIC ? "findStatic" : "findVirtual";
    const char *descriptor = member->descriptor;
    if (use <= HP_JAVA_PUT_FIELD) {
        finder = use <= HP_JAVA_PUT_STATIC ? "findStaticGetter" : "findGetter";
        descriptor = hp_format(jvm->arena, "()%s", descriptor);
    } else if (*member->name == '<') {
        finder = "findConstructor";
    }
    const char *const texts[] = {finder, member->name, descriptor};
    hp_buffer payload = {.arena = jvm->arena};
    for (size_t i = 0; i < HP_COUNT(texts); i++)
        hp_put(&payload, texts[i], strlen(texts[i]) + 1);
    return hp_agent_ask(jvm->agent, &(hp_agent_message){HP_AGENT_LINK, from, owner, 0},
                        (hp_bytes){payload.bytes, payload.size}, NULL);
}

hp_error *hp_jvm_compose(hp_jvm *jvm, hp_java_class *class, hp_java_composition what,
                         hp_class *result) {
    HP_TRY(hp_jvm_read_base(jvm, class));
    *result = class->base;
    for (int is_redirect = 0; is_redirect <= (what == HP_WITH_REDIRECTS); is_redirect++) {
        HP_EACH (patch, &jvm->ledger) {
            HP_EACH (edit, &patch->edits) {
                hp_bytes file = edit->class_file;
                if (!patch->is_wanted || strcmp(edit->from.class_name, class->name) != 0 ||
                    (*edit->from.name != 0) != is_redirect)
                    continue;
                const hp_class_member *method = hp_class_find(&result->methods, &edit->from);
                if (is_redirect && !method)
                    return hp_fail(HOTPATCH_DRIFT, "%s is gone",
                                   hp_java_place(jvm->arena, &edit->from));
                if (is_redirect)
                    HP_TRY(hp_class_forward(result, method, &edit->forwarding, &file));
                HP_TRY(hp_class_read(jvm->arena, file, result));
            }
        }
    }
    return NULL;
}
