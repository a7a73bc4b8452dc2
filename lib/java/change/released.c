/* An agent of version 1 holds one finished class file for each class that it has changed. It stays
 * beside the present agent, whose patches go on top of its classes. */
#include "java/change/change.h"

#include "java/classfile/assembly.h"

#include <string.h>

enum {
    MAX_HELD = 65536
};

typedef struct {
    const char *name;
    uint32_t handle; /* 0 if it has been unloaded */
    bool is_intact;
} held_class;

typedef HP_VECTOR(held_class) held_classes;

/* That agent compares bytecodes, so it would take the present agent's work for a third party's. */
static hp_error *list_held(hp_jvm *jvm, held_classes *held) {
    hp_agent_state present;
    HP_TRY(hp_agent_find(jvm->program->process, HP_AGENT_VERSION, &present));
    for (uint32_t i = 0; i < MAX_HELD; i++) {
        hp_agent_message message = {HP_AGENT_HELD, .subject = i};
        hp_bytes name;
        HP_TRY(hp_agent_try(jvm->agent, &message, (hp_bytes){0}, &name));
        if (message.code)
            break;
        HP_PUSH(jvm->arena, held,
                (held_class){(const char *)name.bytes, message.subject,
                             message.other || present.ledger});
    }
    return NULL;
}

static size_t count_copies(const hp_jvm *jvm, const char *name) {
    size_t count = 0;
    HP_EACH (class, &jvm->loaded)
        count += strcmp(class->name, name) == 0;
    return count;
}

static hp_error *check_patch(hp_jvm *jvm, const held_classes *held, const hp_java_patch *patch,
                             hotpatch_patch *found) {
    hotpatch_difference **tail = &found->differences;
    bool is_loaded = false;
    HP_TRY(hp_java_describe(jvm, patch, &(hp_java_copies){0}, found));
    HP_EACH (edit, &patch->edits) {
        const char *now = "nothing";
        HP_EACH (class, held) {
            if (!class->handle || strcmp(class->name, edit->from.class_name) != 0)
                continue;
            is_loaded = true;
            now = !class->is_intact ? "code from another agent or a debugger"
                  : count_copies(jvm, class->name) > 1
                      ? "a copy without it, in another class loader"
                      : NULL;
        }
        if (!now)
            continue;
        HP_NEW(jvm->arena, *tail, 1);
        **tail = (hotpatch_difference){NULL, hp_java_place(jvm->arena, &edit->from), 0,
                                       "the patch's code", now};
        tail = &(*tail)->next;
    }
    found->state = found->differences ? (is_loaded ? "drifted" : "unloaded") : "applied";
    return NULL;
}

hp_error *hp_released_list(hp_jvm *jvm, hotpatch_patch **tail) {
    held_classes held = {0};
    HP_TRY(hp_jvm_list_classes(jvm));
    HP_TRY(list_held(jvm, &held));
    HP_EACH (patch, &jvm->ledger.patches) {
        HP_NEW(jvm->arena, *tail, 1);
        HP_TRY(check_patch(jvm, &held, patch, *tail));
        tail = &(*tail)->next;
    }
    return NULL;
}

static hp_error *apply_edit(const hp_java_edit *edit, hp_class *class) {
    hp_bytes file = edit->class_file;
    if (edit->kind == HP_JAVA_REDIRECT) {
        const hp_class_member *method = hp_class_find(&class->methods, &edit->from);
        hp_class_editor *editor = NULL;
        if (!method)
            return hp_fail(HOTPATCH_DRIFT, "%s is gone", hp_java_place(class->arena, &edit->from));
        HP_TRY(hp_editor_open(class, &editor));
        HP_TRY(hp_make_forward(editor, method, &edit->to, edit->drops_receiver));
        HP_TRY(hp_editor_write(editor, &file));
    }
    return hp_class_read(class->arena, file, class);
}

/* The class under the patches that stay: its newest recompiled version, and then their redirects.
 */
static hp_error *compose(const hp_jvm *jvm, hp_class *class) {
    for (int is_redirect = 0; is_redirect <= 1; is_redirect++)
        HP_EACH (patch, &jvm->ledger.patches)
            HP_EACH (edit, &patch->edits)
                if (patch->is_wanted && hp_edit_covers(edit, class->name) &&
                    (edit->kind == HP_JAVA_REDIRECT) == is_redirect)
                    HP_TRY(apply_edit(edit, class));
    return NULL;
}

/* If the revert concerns the class, sends the agent the class file that it is to have. */
static hp_error *stage(hp_jvm *jvm, const held_class *held) {
    bool is_involved = false;
    bool stays_patched = false;
    HP_EACH (patch, &jvm->ledger.patches)
        if (hp_patch_covers(patch, held->name))
            *(patch->is_wanted ? &stays_patched : &is_involved) = true;
    const char *name = hp_java_dotted(jvm->arena, held->name);
    bool has_drifted = is_involved && held->handle && !held->is_intact;
    if (has_drifted && !jvm->options->keep_drifted)
        return hp_fail(HOTPATCH_DRIFT,
                       "another agent or a debugger has redefined %s since it was patched\n`revert "
                       "--keep-drifted` forgets the patch and leaves the class as it is.",
                       name);
    if (has_drifted)
        hp_notice(jvm->program, "%s keeps the code that something else gave it", name);
    hp_agent_message message = {HP_AGENT_STAGE, .subject = has_drifted ? 0 : held->handle};
    hp_buffer payload = {.arena = jvm->arena};
    hp_class class;
    if (!is_involved || (!message.subject && stays_patched))
        return NULL;
    hp_put(&payload, held->name, strlen(held->name) + 1);
    if (stays_patched) {
        HP_TRY(hp_jvm_read_class(jvm, held->handle, &class));
        message.other = (uint32_t) class.file.size;
        hp_put(&payload, class.file.bytes, class.file.size);
        HP_TRY(compose(jvm, &class));
        hp_put(&payload, class.file.bytes, class.file.size);
    }
    return hp_agent_ask(jvm->agent, &message, hp_bytes_of(&payload), NULL);
}

hp_error *hp_released_revert(hp_jvm *jvm, const char *name, hotpatch_report *report) {
    held_classes held = {0};
    if (!hp_choose_reverted(jvm, name, report))
        return NULL;
    HP_TRY(list_held(jvm, &held));
    HP_EACH (class, &held)
        HP_TRY(stage(jvm, class));
    HP_EACH (patch, &jvm->ledger.patches)
        if (!patch->is_wanted)
            HP_TRY(hp_java_report(jvm, patch, &(hp_java_copies){0}, report));
    return hp_java_commit(jvm, 0, report);
}
