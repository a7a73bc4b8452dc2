#include "java/backend.h"

#include "java/change/change.h"
#include "java/jvm/compiled.h"
#include "java/jvm/loaded.h"

#include <ctype.h>
#include <string.h>

/* A JVM may hold the agent of an earlier release beside the present one. Only one is connected. */
typedef struct {
    hp_jvm released, present;
} agents;

static bool recognises_pattern(const char *pattern) {
    return pattern && strncmp(pattern, HP_JAVA_PREFIX, strlen(HP_JAVA_PREFIX)) == 0;
}

/* Whether the text ends like CLASS.METHOD, with a class that begins with a capital, or like
 * PACKAGE.*. */
static bool looks_like_method(const char *text) {
    const char *end = text + strcspn(text, "(");
    while (end > text && !strchr(".#", end[-1]))
        end--;
    const char *class = end - (end > text);
    while (class > text && class[-1] != '.')
        class --;
    return end > text && (isupper((unsigned char)*class) || *end == '*') && !strpbrk(text, ":+");
}

static const char *suggest(hp_session *session, const char *place) {
    return looks_like_method(place) && (!session->process.pid || hp_maps_jvm(&session->process))
               ? hp_format(session->arena, "For a Java method, write " HP_JAVA_PREFIX "%s", place)
               : NULL;
}

static hp_error *parse(hp_arena *arena, const hp_patch_input *input, hp_parsed_patch *parsed) {
    hp_java_request *request = NULL;
    HP_NEW(arena, request, 1);
    HP_TRY(hp_java_request_from(arena, input, request));
    *parsed = (hp_parsed_patch){request->patch.name, request};
    return NULL;
}

static hp_error *inspect(hp_arena *arena, const hp_parsed_patch *patch, hotpatch_patch *contents) {
    return hp_java_inspect(arena, patch->contents, contents);
}

static hp_error *pin(hp_session *session, pid_t pid, const hp_parsed_patch *patch,
                     hp_patch_input *input) {
    (void)session, (void)patch;
    input->module = input->build_id = HOTPATCH_JAVA_BUILD;
    return pid ? hp_refuse(
                     "an installed Java patch is for every JVM; give --all in place of the PID")
               : NULL;
}

static hp_error *open_agents(hp_session *session, agents *both) {
    HP_TRY(hp_jvm_open(&session->program, &session->options, 1, &both->released));
    return hp_jvm_open(&session->program, &session->options, HP_AGENT_VERSION, &both->present);
}

static hp_error *disconnect(agents *both, hp_error *error) {
    hp_jvm_disconnect(&both->released);
    hp_jvm_disconnect(&both->present);
    return error;
}

static hp_error *apply(hp_session *session, const hp_parsed_patch *patch) {
    agents both;
    if (session->options.off_stack_count)
        return hp_refuse("a JVM cannot be made to wait until a function is off its stacks");
    HP_TRY(open_agents(session, &both));
    hp_error *error = hp_jvm_connect(&both.present);
    return disconnect(&both, error ? error
                                   : hp_java_apply(&both.present, &both.released, patch->contents,
                                                   &session->report));
}

static bool holds(const hp_jvm *jvm, const char *name) {
    HP_EACH (patch, &jvm->ledger.patches)
        if (!name || strcmp(patch->name, name) == 0)
            return true;
    return false;
}

static hp_error *revert(hp_session *session, const char *name) {
    agents both;
    hp_error *error = NULL;
    HP_TRY(open_agents(session, &both));
    if (holds(&both.released, name) && !(error = hp_jvm_connect(&both.released)))
        error = hp_released_revert(&both.released, name, &session->report);
    HP_TRY(disconnect(&both, error));
    if (holds(&both.present, name) && !(error = hp_jvm_connect(&both.present)))
        error = hp_java_revert(&both.present, name, &session->report);
    return disconnect(&both, error);
}

static hp_error *list_one(hp_session *session, hp_jvm *jvm, hotpatch_patch **tail) {
    if (!jvm->ledger.patches.count)
        return NULL;
    const char *name = jvm->ledger.patches.items[0].name;
    while (*tail)
        tail = &(*tail)->next;
    HP_TRY(hp_session_lock(session));
    jvm->attach_mode = session->options.dry_run ? HP_ATTACH_IF_LISTENING : HP_ATTACH_OR_SIGNAL;
    hp_error *error = hp_jvm_connect(jvm);
    if (!error)
        error = (jvm->agent_version == 1 ? hp_released_list : hp_java_list)(jvm, tail);
    hp_jvm_disconnect(jvm);
    /* A listing of many processes omits the refused ones in silence, and this one has patches. */
    if (error && error->code == HOTPATCH_REFUSED)
        error->code = HOTPATCH_BUSY;
    return error ? hp_explain(error, "cannot check the Java patch %s", name) : NULL;
}

static hp_error *list(hp_session *session, const hotpatch_patch **patches) {
    agents both;
    hotpatch_patch *first = NULL;
    HP_TRY(open_agents(session, &both));
    HP_TRY(list_one(session, &both.released, &first));
    HP_TRY(list_one(session, &both.present, &first));
    *patches = first;
    return NULL;
}

static hp_error *list_methods(const hp_vm *vm, const char *pattern, const hotpatch_symbol **found) {
    hotpatch_symbol *first = NULL;
    hotpatch_symbol **tail = &first;
    HP_TRY(hp_list_compiled_methods(vm, pattern, &first));
    while (*tail)
        tail = &(*tail)->next;
    HP_TRY(hp_list_loaded_classes(vm, pattern, tail));
    *found = first;
    return NULL;
}

/* The launcher is a native module that is called java too, so java:main may mean its function. */
static hp_error *symbols(hp_session *session, const char *pattern, const hotpatch_symbol **found) {
    const char *methods = hp_java_plain_glob(session->arena, pattern + strlen(HP_JAVA_PREFIX));
    hp_vm vm;
    HP_TRY(hp_vm_open(&session->program, &vm));
    if (vm.library)
        HP_TRY(list_methods(&vm, methods, found));
    if (*found || (vm.library && strcmp(methods, "*") == 0))
        return NULL;
    HP_TRY(hp_native_backend.symbols(session, pattern, found));
    if (!*found && vm.library)
        hp_notice(&session->program,
                  "a class that is not loaded yet is not listed, but can be patched");
    return *found || vm.library ? NULL : hp_vm_require(&session->program, &vm);
}

static const char *hash_of(const hp_session *session, const uint8_t *hash) {
    return hp_hex(session->arena, hash, sizeof((hp_java_patch){0}).hash, "");
}

static hp_error *read_held(hp_session *session, hp_held_patches *patches) {
    agents both;
    HP_TRY(open_agents(session, &both));
    const hp_ledger *const ledgers[] = {&both.released.ledger, &both.present.ledger};
    for (size_t i = 0; i < HP_COUNT(ledgers); i++)
        HP_EACH (patch, &ledgers[i]->patches)
            HP_PUSH(session->arena, patches,
                    (hp_held_patch){patch->name, hash_of(session, patch->hash), .is_applied = true,
                                    .is_waiting = patch->serial && patch->edits.count &&
                                                  !patch->copies[HP_COPY_PATCHED]});
    return hp_arena_check(session->arena);
}

/* The agent keeps count in the ledger of what has become of each copy. */
static hotpatch_standing standing_of(const hp_jvm *jvm, const hp_java_patch *patch) {
    if (patch->copies[HP_COPY_OBSTRUCTED] ||
        hp_java_predecessor(jvm, patch, patch->copies[HP_COPY_OTHER_VERSION]))
        return HOTPATCH_DRIFTED;
    if (patch->copies[HP_COPY_MISSED])
        return HOTPATCH_UNPATCHED;
    if (patch->copies[HP_COPY_OTHER_VERSION] && !patch->copies[HP_COPY_PATCHED])
        return HOTPATCH_UNRELATED;
    return hp_java_is_hidden(jvm, patch) ? HOTPATCH_HIDDEN : HOTPATCH_PATCHED;
}

static hp_error *read_standing_in_jvm(hp_session *session, const char *hash,
                                      hotpatch_standing *standing) {
    hp_jvm jvm;
    HP_TRY(hp_jvm_open(&session->program, &session->options, HP_AGENT_VERSION, &jvm));
    *standing = !jvm.ledger.last_serial && hp_jvm_is_starting(&session->process)
                    ? HOTPATCH_STARTING
                    : HOTPATCH_UNPATCHED;
    HP_EACH (reverted, &jvm.ledger.reverted)
        if (strcmp(hash_of(session, reverted->bytes), hash) == 0)
            *standing = HOTPATCH_REVERTED;
    HP_EACH (patch, &jvm.ledger.patches)
        if (strcmp(hash_of(session, patch->hash), hash) == 0)
            *standing = standing_of(&jvm, patch);
    return NULL;
}

/* Without a build ID the question is only whether the JVM holds the patch. */
static hp_error *read_standing(hp_session *session, const char *build_id, const char *hash,
                               hotpatch_standing *standing) {
    hp_held_patches patches = {0};
    *standing = HOTPATCH_UNRELATED;
    if (build_id && *build_id)
        return hp_maps_jvm(&session->process) ? read_standing_in_jvm(session, hash, standing)
                                              : NULL;
    HP_TRY(read_held(session, &patches));
    HP_EACH (patch, &patches)
        if (strcmp(patch->hash, hash) == 0)
            *standing = HOTPATCH_PATCHED;
    return NULL;
}

const hp_backend hp_java_backend = {
    .name = "Java",
    .recognises = hp_is_java_input,
    .suggest = suggest,
    .recognises_pattern = recognises_pattern,
    .parse = parse,
    .inspect = inspect,
    .pin = pin,
    .apply = apply,
    .revert = revert,
    .list = list,
    .symbols = symbols,
    .read_held = read_held,
    .standing = read_standing,
};
