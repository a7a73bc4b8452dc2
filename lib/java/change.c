#include "java/change.h"

#include "base/clock.h"
#include "base/debug.h"
#include "base/patch_id.h"

#include <string.h>

static hp_java_patch *applied_as(const hp_jvm *jvm, const char *name) {
    HP_EACH (patch, &jvm->ledger)
        if (patch->is_on && strcmp(patch->name, name) == 0)
            return patch;
    return NULL;
}

static hp_error *add_sites(hp_arena *arena, const hp_java_patch *patch, hotpatch_site **tail) {
    while (*tail)
        tail = &(*tail)->next;
    HP_EACH (edit, &patch->edits) {
        const char *value =
            *edit->from.name ? hp_java_place(arena, &edit->forwarding.to) : "recompiled";
        HP_NEW(arena, *tail, 1);
        **tail = (hotpatch_site){.place = hp_java_place(arena, &edit->from),
                                 .kind = *edit->from.name ? "method" : "class",
                                 .value = value};
        if (patch->is_on != patch->is_wanted) {
            (*tail)->sequence = "redefinition";
            (*tail)->after = patch->is_wanted ? value : "as before";
        }
        tail = &(*tail)->next;
    }
    return NULL;
}

hp_error *hp_java_describe(hp_arena *arena, const hp_java_patch *patch,
                           hotpatch_patch *description) {
    *description = (hotpatch_patch){.name = patch->name,
                                    .description = "",
                                    .hash = hp_hex(arena, patch->hash, sizeof patch->hash, ""),
                                    .applied_at = patch->applied_at};
    return add_sites(arena, patch, &description->sites);
}

/* Describes the patch, with its state in the running JVM. */
static hp_error *check_patch(hp_jvm *jvm, const hp_java_patch *patch, hotpatch_patch *found) {
    HP_TRY(hp_java_describe(jvm->arena, patch, found));
    hotpatch_difference **tail = &found->differences;
    bool is_loaded = false;
    HP_EACH (edit, &patch->edits) {
        const hp_java_class *class = hp_jvm_known_class(jvm, edit->from.class_name);
        const char *now = "nothing";
        if (class && class->handle) {
            is_loaded = true;
            now = class->is_intact ? "a copy without it, in another class loader"
                                   : "code from another agent or a debugger";
            if (class->is_intact && hp_jvm_count_copies(jvm, class->name) <= 1)
                continue;
        }
        HP_NEW(jvm->arena, *tail, 1);
        **tail = (hotpatch_difference){NULL, hp_java_place(jvm->arena, &edit->from), 0,
                                       "the patch's code", now};
        tail = &(*tail)->next;
    }
    found->state = found->differences ? (is_loaded ? "drifted" : "unloaded") : "applied";
    return NULL;
}

hp_error *hp_java_list(hp_jvm *jvm, const hotpatch_patch **patches) {
    hotpatch_patch *first = NULL;
    hotpatch_patch **tail = &first;
    HP_TRY(hp_jvm_connect(jvm));
    HP_EACH (patch, &jvm->ledger) {
        HP_NEW(jvm->arena, *tail, 1);
        HP_TRY(check_patch(jvm, patch, *tail));
        tail = &(*tail)->next;
    }
    *patches = first;
    return NULL;
}

/* If the commit concerns the class, sends the agent the class file that it is to have. */
static hp_error *stage(hp_jvm *jvm, hp_java_class *class) {
    bool is_involved = false;
    bool is_entering = false;
    bool is_wanted = false;
    HP_EACH (patch, &jvm->ledger) {
        HP_EACH (edit, &patch->edits) {
            bool is_own = strcmp(edit->from.class_name, class->name) == 0;
            is_involved = is_involved || (is_own && patch->is_on != patch->is_wanted);
            is_entering = is_entering || (is_own && !patch->is_on);
            is_wanted = is_wanted || (is_own && patch->is_wanted);
        }
    }
    const char *name = hp_java_dotted(jvm->arena, class->name);
    bool has_drifted = class->handle && !class->is_intact;
    if (is_involved && has_drifted && (is_entering || !jvm->options->keep_drifted))
        return hp_fail(HOTPATCH_DRIFT,
                       "another agent or a debugger has redefined %s since it was patched\n`revert "
                       "--keep-drifted` forgets the patch and leaves the class as it is.",
                       name);
    if (is_involved && has_drifted)
        hp_notice(jvm->program, "%s keeps the code that something else gave it", name);
    hp_agent_message message = {HP_AGENT_STAGE, .subject = has_drifted ? 0 : class->handle};
    if (!is_involved || (!message.subject && is_wanted))
        return NULL;
    hp_debug("%s %s", name,
             !message.subject ? "is only forgotten"
             : is_wanted      ? "is redefined"
                              : "gets its original code back");
    hp_buffer payload = {.arena = jvm->arena};
    hp_put(&payload, class->name, strlen(class->name) + 1);
    if (is_wanted) {
        hp_class composed;
        HP_TRY(hp_jvm_compose(jvm, class, HP_WITH_REDIRECTS, &composed));
        message.other = (uint32_t) class->base.file.size;
        hp_put(&payload, class->base.file.bytes, class->base.file.size);
        hp_put(&payload, composed.file.bytes, composed.file.size);
    }
    return hp_agent_ask(jvm->agent, &message, (hp_bytes){payload.bytes, payload.size}, NULL);
}

static hp_error *explain_rejection(hp_error *error) {
    static const char *const causes[][2] = {
        {"UNSUPPORTED_VERSION", "it was compiled for a newer Java; use javac --release"},
        {"FAILS_VERIFICATION", "its code does not verify against the classes that are running"},
        {"SCHEMA_CHANGED", "its fields are in another order"},
        {"ATTRIBUTE_CHANGED",
         "its nested classes, record components or permitted subclasses differ"},
        {"CLASS_MODIFIERS", "its modifiers differ"},
        {"INVALID_CLASS_FORMAT", "the class file is malformed"}};
    for (size_t i = 0; i < HP_COUNT(causes); i++)
        if (strstr(error->message, causes[i][0]))
            return hp_explain(error, "the JVM does not take the new class: %s", causes[i][1]);
    return error->code == HOTPATCH_REFUSED ? hp_explain(error, "the JVM does not take the change")
                                           : error;
}

static hp_error *commit(hp_jvm *jvm, hotpatch_report *report) {
    const hotpatch_options *options = jvm->options;
    hp_bytes ledger;
    HP_EACH (class, &jvm->classes)
        HP_TRY(stage(jvm, *class));
    HP_EACH (patch, &jvm->ledger)
        if (patch->is_on != patch->is_wanted)
            HP_TRY(add_sites(jvm->arena, patch, &report->sites));
    HP_TRY(hp_ledger_encode(jvm->arena, &jvm->ledger, &ledger));
    if (options->progress && !options->progress(options->context, NULL))
        return hp_fail(HOTPATCH_FAILED, "cancelled");
    uint64_t start = hp_now();
    hp_error *error = hp_agent_ask(
        jvm->agent,
        &(hp_agent_message){.code = options->dry_run ? HP_AGENT_REHEARSE : HP_AGENT_COMMIT}, ledger,
        NULL);
    if (error)
        return explain_rejection(error);
    report->changed = report->by_runtime = report->threads_stopped = true;
    report->attempts = !options->dry_run;
    report->window_ns = options->dry_run ? 0 : hp_now() - start;
    if (options->max_pause_ns)
        hp_notice(jvm->program, "--max-pause does not bound a JVM's own pause");
    return NULL;
}

/* Handles an applied patch of the same name. Sets `is_applied` if that is this very patch. */
static hp_error *check_same_name(hp_jvm *jvm, const hp_java_patch *patch, bool *is_applied) {
    hp_java_patch *existing = applied_as(jvm, patch->name);
    hotpatch_patch found;
    if (!existing)
        return NULL;
    bool is_same = memcmp(existing->hash, patch->hash, sizeof patch->hash) == 0;
    if (!existing->is_wanted && (!is_same || !existing->is_intact))
        return NULL;
    if (!is_same)
        return hp_name_is_taken(patch->name, "choose another name");
    HP_TRY(check_patch(jvm, existing, &found));
    if (found.differences)
        return hp_fail(HOTPATCH_DRIFT, "it was applied before, but %s now has %s",
                       found.differences->place, found.differences->found);
    existing->is_wanted = *is_applied = true;
    return NULL;
}

/* --replace drops every patch. A patch of this name whose classes were unloaded is dropped too. */
static hp_error *choose_wanted(hp_jvm *jvm, const char *name) {
    HP_EACH (other, &jvm->ledger) {
        hotpatch_patch found;
        HP_TRY(check_patch(jvm, other, &found));
        other->is_intact = !found.differences;
        other->is_wanted = !jvm->options->replace && !(strcmp(other->name, name) == 0 &&
                                                       strcmp(found.state, "unloaded") == 0);
    }
    return NULL;
}

hp_error *hp_java_apply(hp_jvm *jvm, hp_java_patch *patch, hotpatch_report *report) {
    bool is_applied = false;
    bool is_redirect = *patch->edits.items[0].from.name;
    report->name = patch->name;
    HP_TRY(hp_jvm_connect(jvm));
    HP_TRY(choose_wanted(jvm, patch->name));
    /* A redirect's hash covers the resolved methods, so that their spelling does not matter. */
    if (is_redirect) {
        hp_buffer meaning = {.arena = jvm->arena};
        HP_EACH (edit, &patch->edits)
            HP_TRY(hp_check_redirect(jvm, edit));
        hp_ledger_put_edits(&meaning, patch);
        hp_hash(meaning.bytes, meaning.size, patch->hash);
    }
    report->hash = hp_hex(jvm->arena, patch->hash, sizeof patch->hash, "");
    HP_TRY(check_same_name(jvm, patch, &is_applied));
    if (is_applied)
        return jvm->options->replace && jvm->ledger.count > 1 ? commit(jvm, report) : NULL;
    /* Loaded classes are checked first, because the others are then sought in their loader. */
    for (int is_loaded = 1; !is_redirect && is_loaded >= 0; is_loaded--)
        HP_EACH (edit, &patch->edits)
            if ((hp_jvm_count_copies(jvm, edit->from.class_name) > 0) == is_loaded)
                HP_TRY(hp_check_replacement(jvm, edit));
    patch->is_wanted = true;
    patch->applied_at = time(NULL);
    HP_PUSH(jvm->arena, &jvm->ledger, *patch);
    HP_TRY(hp_check_cycles(jvm, patch));
    return commit(jvm, report);
}

hp_error *hp_java_revert(hp_jvm *jvm, const char *name, hotpatch_report *report) {
    const char *names = "";
    HP_TRY(hp_jvm_connect(jvm));
    HP_EACH (patch, &jvm->ledger) {
        patch->is_wanted = name && strcmp(patch->name, name) != 0;
        if (patch->is_wanted)
            continue;
        names = hp_format(jvm->arena, "%s%s%s", names, *names ? ", " : "", patch->name);
        report->hash = name ? hp_hex(jvm->arena, patch->hash, sizeof patch->hash, "") : NULL;
    }
    report->name = name ? hp_format(jvm->arena, "%s", name) : names;
    return *names ? commit(jvm, report) : NULL;
}
