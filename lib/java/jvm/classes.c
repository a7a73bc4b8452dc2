#include "java/jvm/classes.h"

#include "base/clock.h"
#include "java/patch/format.h"
#include "process/tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHOWN = 8,
    /* Java 8 names no thread for the kernel. Once it runs, it has at least this many. */
    FEWEST_THREADS = 8
};

static hp_bytes text_payload(const char *text) {
    return (hp_bytes){(const uint8_t *)text, strlen(text)};
}

static hp_error *read_ledger(hp_jvm *jvm) {
    const hp_process *process = jvm->program->process;
    hp_agent_state state;
    uint8_t *bytes = NULL;
    jvm->ledger = (hp_ledger){0};
    HP_TRY(hp_agent_find(process, jvm->agent_version, &state));
    if (!state.ledger)
        return NULL;
    size_t size = hp_min(state.ledger_size, HP_AGENT_MAX_PAYLOAD);
    HP_NEW(jvm->arena, bytes, size);
    HP_TRY(hp_read(process, state.ledger, bytes, size));
    return hp_ledger_decode(jvm->arena, (hp_bytes){bytes, size}, &jvm->ledger);
}

hp_error *hp_jvm_open(hp_program *program, const hotpatch_options *options, uint32_t agent_version,
                      hp_jvm *jvm) {
    *jvm = (hp_jvm){program->arena, program, options, .agent_version = agent_version};
    return read_ledger(jvm);
}

static bool maps_file(const hp_process *process, const char *part) {
    HP_EACH (mapping, &process->mappings)
        if (strstr(mapping->path, part))
            return true;
    return false;
}

bool hp_maps_jvm(const hp_process *process) {
    return maps_file(process, "/libjvm.so");
}

bool hp_jvm_has_other_agents(const hp_jvm *jvm) {
    return maps_file(jvm->program->process, "/libinstrument.so");
}

/* HotSpot starts its service thread after it has taken SIGQUIT. */
bool hp_jvm_is_starting(const hp_process *process) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    bool is_ready = false;
    bool names_threads = false;
    hp_ignore(hp_list_threads(process, &scratch, &ids));
    hp_ignore(hp_jvm_has_thread(process, "Service Thread", &is_ready));
    HP_EACH (id, &ids)
        names_threads =
            names_threads || strcmp(hp_thread_name(process, *id), process->command) != 0;
    return !is_ready && (names_threads || ids.count < FEWEST_THREADS);
}

hp_error *hp_jvm_connect(hp_jvm *jvm) {
    uint64_t deadline = hp_now() + hp_max(jvm->options->timeout_ns, HP_SECOND);
    HP_TRY(hp_program_load_modules(jvm->program));
    HP_TRY(hp_vm_require(jvm->program, &jvm->vm));
    while (!jvm->agent) {
        hp_error *error = hp_agent_connect(&jvm->vm, jvm->options, jvm->attach_mode,
                                           jvm->agent_version, &jvm->agent);
        if (error && (error->errnum != EAGAIN || hp_now() > deadline))
            return error;
        hotpatch_error_free(error);
        HP_TRY(hp_reload_mappings(jvm->program->process));
    }
    /* The ledger is read again: until it answered, the agent may have been finishing a commit
     * for a worker that had died. */
    return read_ledger(jvm);
}

void hp_jvm_disconnect(hp_jvm *jvm) {
    hp_agent_close(jvm->agent);
    jvm->agent = NULL;
}

static int compare_loaded(const void *a, const void *b) {
    return strcmp(((const hp_loaded_class *)a)->name, ((const hp_loaded_class *)b)->name);
}

hp_error *hp_jvm_list_classes(hp_jvm *jvm) {
    hp_agent_message message = {.code = HP_AGENT_CLASSES};
    hp_bytes all;
    HP_TRY(hp_agent_ask(jvm->agent, &message, (hp_bytes){0}, &all));
    for (size_t at = 0; at < all.size;) {
        const char *signature = (const char *)all.bytes + at;
        HP_PUSH(
            jvm->arena, &jvm->loaded,
            (hp_loaded_class){*signature == 'L' ? hp_java_class_of(jvm->arena, signature) : "", 0});
        at += strlen(signature) + 1;
    }
    for (size_t i = 0; i < jvm->loaded.count; i++)
        jvm->loaded.items[i].handle = message.subject - (uint32_t)(jvm->loaded.count - 1 - i);
    HP_SORT(&jvm->loaded, compare_loaded);
    return NULL;
}

bool hp_same_loader(const hp_java_copy *one, const hp_java_copy *other) {
    return hp_describe_same_loader(one->loader, other->loader);
}

static hp_error *add_copy(hp_jvm *jvm, hp_loaded_class class, const char *loader,
                          hp_java_copies *copies) {
    hp_bytes description;
    HP_TRY(hp_agent_ask(jvm->agent, &(hp_agent_message){HP_AGENT_LOADER, .subject = class.handle},
                        (hp_bytes){0}, &description));
    if (strstr((const char *)description.bytes, loader))
        HP_PUSH(
            jvm->arena, copies,
            (hp_java_copy){class.handle, class.name, .loader = (const char *)description.bytes});
    return NULL;
}

hp_error *hp_jvm_loaded_copies(hp_jvm *jvm, const char *name, const char *loader,
                               hp_java_copies *copies) {
    const hp_loaded_class key = {name, 0};
    const hp_loaded_class *all = jvm->loaded.items;
    const hp_loaded_class *one =
        all ? bsearch(&key, all, jvm->loaded.count, sizeof key, compare_loaded) : NULL;
    while (one && one > all && compare_loaded(one - 1, &key) == 0)
        one--;
    for (; one && one < all + jvm->loaded.count && compare_loaded(one, &key) == 0; one++)
        HP_TRY(add_copy(jvm, *one, loader, copies));
    return NULL;
}

hp_error *hp_jvm_load_copy(hp_jvm *jvm, uint32_t from, const char *name, const char *loader,
                           hp_java_copies *copies) {
    hp_agent_message message = {HP_AGENT_LOAD, .subject = from};
    HP_TRY(hp_agent_try(jvm->agent, &message, text_payload(hp_java_dotted(jvm->arena, name)),
                        &(hp_bytes){0}));
    return message.code ? NULL
                        : add_copy(jvm, (hp_loaded_class){name, message.subject}, loader, copies);
}

hp_error *hp_jvm_find_copies(hp_jvm *jvm, const char *name, const char *loader,
                             hp_java_copies *copies) {
    size_t before = copies->count;
    HP_TRY(hp_jvm_loaded_copies(jvm, name, loader, copies));
    return copies->count > before ? NULL : hp_jvm_load_copy(jvm, 0, name, loader, copies);
}

static int compare_copies(const void *left, const void *right) {
    const hp_java_copy *a = left;
    const hp_java_copy *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->loader, b->loader);
}

hp_error *hp_jvm_ask_for_copies(hp_jvm *jvm, hp_agent_message *message, hp_bytes payload,
                                hp_java_copies *copies) {
    hp_java_reader from = {.is_valid = true};
    HP_TRY(hp_agent_ask(jvm->agent, message, payload, &from.rest));
    while (from.rest.size) {
        hp_agent_copy head = {0};
        const char *texts[3];
        hp_bytes bytes = hp_java_take_bytes(&from, sizeof head);
        memcpy(&head, bytes.bytes, bytes.size);
        for (size_t i = 0; i < HP_COUNT(texts); i++) {
            texts[i] = (const char *)from.rest.bytes;
            hp_java_take_bytes(&from, strlen(texts[i]) + 1);
        }
        if (!from.is_valid || head.state >= HP_COPY_STATES)
            return hp_fail(HOTPATCH_FAILED, "the agent's reply is damaged");
        HP_PUSH(jvm->arena, copies,
                (hp_java_copy){head.handle, texts[0], texts[1], head.serial,
                               (hp_copy_state)head.state, texts[2]});
    }
    HP_SORT(copies, compare_copies);
    return NULL;
}

const char *hp_jvm_namesakes(const hp_jvm *jvm, const char *name) {
    const char *ending = hp_java_simple_name(name);
    const char *list = "";
    const char *last = name;
    size_t shown = 0;
    HP_EACH (one, &jvm->loaded) {
        const char *start =
            one->name + strlen(one->name) - hp_min(strlen(ending), strlen(one->name));
        if ((start == one->name || strchr("/$", start[-1])) && strcasecmp(start, ending) == 0 &&
            strcmp(one->name, name) != 0 && strcmp(one->name, last) != 0 && shown++ < MAX_SHOWN)
            list =
                hp_format(jvm->arena, "%s\n%s", list, hp_java_dotted(jvm->arena, last = one->name));
    }
    return list;
}

hp_error *hp_jvm_no_such_class(const hp_jvm *jvm, const char *name, hp_error *cause) {
    if (cause->code != HOTPATCH_REFUSED)
        return cause;
    const char *list = hp_jvm_namesakes(jvm, name);
    hp_error *error = hp_refuse("the class %s cannot be found or loaded (%s)%s%s",
                                hp_java_dotted(jvm->arena, name), cause->message,
                                *list ? "\nLoaded classes of that name:" : "", list);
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

hp_error *hp_jvm_read_class(hp_jvm *jvm, uint32_t handle, hp_class *class) {
    hp_bytes file;
    hp_error *error = hp_agent_ask(
        jvm->agent, &(hp_agent_message){HP_AGENT_BYTES, .subject = handle}, (hp_bytes){0}, &file);
    error = error ? error : hp_class_read(jvm->arena, file, class);
    return error ? hp_explain(error, "the JVM does not give out the code of a class") : NULL;
}

hp_error *hp_jvm_read_file(hp_jvm *jvm, uint32_t from, const char *name, hp_bytes *file) {
    return hp_agent_ask(jvm->agent, &(hp_agent_message){HP_AGENT_FILE, .subject = from},
                        text_payload(name), file);
}

hp_error *hp_jvm_define(hp_jvm *jvm, uint32_t beside, hp_bytes file) {
    hp_error *error = hp_agent_ask(
        jvm->agent, &(hp_agent_message){HP_AGENT_DEFINE, .subject = beside}, file, NULL);
    return error ? hp_explain(error, "the JVM does not take a class of the patch") : NULL;
}

hp_error *hp_jvm_link(hp_jvm *jvm, uint32_t from, uint32_t owner, const hp_java_reference *use) {
    const char *finder = use->use == HP_JAVA_INVOKE_STATIC ? "findStatic" : "findVirtual";
    const char *descriptor = use->member.descriptor;
    if (!*use->member.name) {
        finder = "accessClass";
    } else if (use->use <= HP_JAVA_PUT_FIELD) {
        finder = use->use <= HP_JAVA_PUT_STATIC ? "findStaticGetter" : "findGetter";
        descriptor = hp_format(jvm->arena, "()%s", descriptor);
    } else if (*use->member.name == '<') {
        finder = "findConstructor";
    }
    const char *const texts[] = {finder, use->member.name, descriptor};
    hp_buffer payload = {.arena = jvm->arena};
    for (size_t i = 0; i < HP_COUNT(texts); i++)
        hp_put(&payload, texts[i], strlen(texts[i]) + 1);
    return hp_agent_ask(jvm->agent, &(hp_agent_message){HP_AGENT_LINK, from, owner, 0},
                        hp_bytes_of(&payload), NULL);
}
