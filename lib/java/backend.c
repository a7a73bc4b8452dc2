#include "java/backend.h"

#include "java/change.h"
#include "java/compiled.h"
#include "java/request.h"

#include <string.h>

static bool recognises(const hp_patch_input *input) {
    return input->origin == HP_FROM_FILE ? hp_is_java_patch(input->file, input->file_size)
                                         : hp_has_java_edits(input->edits, input->edit_count);
}

static bool recognises_pattern(const char *pattern) {
    return pattern && strncmp(pattern, HP_JAVA_PREFIX, strlen(HP_JAVA_PREFIX)) == 0;
}

static hp_error *parse(hp_arena *arena, const hp_patch_input *input, hp_parsed_patch *parsed) {
    hp_java_patch *patch = NULL;
    if (input->origin == HP_FROM_SET)
        return hp_refuse("`set` cannot change a Java method; `redirect` it to another, or "
                         "`apply` a recompiled class");
    HP_NEW(arena, patch, 1);
    if (input->origin == HP_FROM_FILE)
        HP_TRY(hp_java_patch_from_file(arena, input->name,
                                       (hp_bytes){input->file, input->file_size}, patch));
    else
        HP_TRY(
            hp_java_patch_from_edits(arena, input->name, input->edits, input->edit_count, patch));
    *parsed = (hp_parsed_patch){patch->name, patch};
    return NULL;
}

static hp_error *inspect(hp_arena *arena, const hp_parsed_patch *patch, hotpatch_patch *contents) {
    return hp_java_describe(arena, patch->contents, contents);
}

static hp_error *open_jvm(hp_session *session, hp_jvm *jvm) {
    return hp_jvm_open(&session->program, &session->options, jvm);
}

static hp_error *apply(hp_session *session, const hp_parsed_patch *patch) {
    hp_jvm jvm;
    if (session->options.off_stack_count)
        return hp_refuse("a JVM cannot be made to wait until a function is off its stacks");
    HP_TRY(open_jvm(session, &jvm));
    hp_error *error = hp_java_apply(&jvm, patch->contents, &session->report);
    hp_agent_close(jvm.agent);
    return error;
}

static hp_error *revert(hp_session *session, const char *name) {
    hp_jvm jvm;
    HP_TRY(open_jvm(session, &jvm));
    hp_error *error = hp_java_revert(&jvm, name, &session->report);
    hp_agent_close(jvm.agent);
    return error;
}

static hp_error *list(hp_session *session, const hotpatch_patch **patches) {
    hp_jvm jvm;
    HP_TRY(open_jvm(session, &jvm));
    if (!jvm.ledger.count)
        return NULL;
    HP_TRY(hp_session_lock(session));
    jvm.attach_mode = session->options.dry_run ? HP_ATTACH_IF_LISTENING : HP_ATTACH_OR_SIGNAL;
    hp_error *error = hp_java_list(&jvm, patches);
    hp_agent_close(jvm.agent);
    if (!error)
        return NULL;
    /* A listing of many processes omits the refused ones in silence, and this one has patches. */
    if (error->code == HOTPATCH_REFUSED)
        error->code = HOTPATCH_BUSY;
    return hp_explain(error, "cannot check the Java patch %s",
                      jvm.ledger.count ? jvm.ledger.items[0].name : "");
}

/* The launcher is a native module that is called java too, so java:main may mean its function. */
static hp_error *symbols(hp_session *session, const char *pattern, const hotpatch_symbol **found) {
    const char *methods = pattern + strlen(HP_JAVA_PREFIX);
    hp_vm vm;
    HP_TRY(hp_vm_open(&session->program, &vm));
    if (vm.library)
        HP_TRY(hp_list_compiled_methods(&vm, methods, found));
    if (*found || (vm.library && strcmp(methods, "*") == 0))
        return NULL;
    HP_TRY(hp_native_backend.symbols(session, pattern, found));
    return *found || vm.library ? NULL : hp_vm_require(&session->program, &vm);
}

static hp_error *read_held(hp_session *session, hp_held_patches *patches) {
    hp_jvm jvm;
    HP_TRY(open_jvm(session, &jvm));
    HP_EACH (patch, &jvm.ledger) {
        const char *hash = hp_hex(session->arena, patch->hash, sizeof patch->hash, "");
        HP_PUSH(session->arena, patches, (hp_held_patch){patch->name, hash, .is_applied = true});
    }
    return hp_arena_check(session->arena);
}

/* Only the ledger can be read from outside. It keeps nothing of a reverted patch, and does not
 * know what another agent has redefined since. */
static hp_error *read_standing(hp_session *session, const char *build_id, const char *hash,
                               hotpatch_standing *standing) {
    (void)build_id;
    hp_held_patches patches = {0};
    HP_TRY(read_held(session, &patches));
    *standing = HOTPATCH_UNRELATED;
    HP_EACH (patch, &patches)
        if (strcmp(patch->hash, hash) == 0)
            *standing = HOTPATCH_PATCHED;
    return NULL;
}

const hp_backend hp_java_backend = {
    .name = "Java",
    .recognises = recognises,
    .recognises_pattern = recognises_pattern,
    .parse = parse,
    .inspect = inspect,
    .apply = apply,
    .revert = revert,
    .list = list,
    .symbols = symbols,
    .read_held = read_held,
    .standing = read_standing,
};
