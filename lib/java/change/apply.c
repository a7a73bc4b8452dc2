#include "java/change/change.h"

#include "base/clock.h"
#include "base/debug.h"
#include "base/patch_id.h"
#include "java/patch/format.h"

#include <string.h>

enum {
    MAX_REVERTED = 64
};

/* Long enough for most classes that were being loaded during a commit to be there. */
#define LOADING_TIME (20 * HP_MS)

typedef struct {
    hp_jvm *jvm, *released;
    hp_java_request *request;
    hp_java_patch *patch;
    hp_java_copies before; /* of the patches that are applied */
    uint32_t release;
    hotpatch_report *report;
} application;

static hp_java_patch *applied_as(const hp_jvm *jvm, const char *name) {
    HP_EACH (patch, &jvm->ledger.patches)
        if (patch->is_on && strcmp(patch->name, name) == 0)
            return patch;
    return NULL;
}

hp_error *hp_explain_rejection(hp_error *error) {
    static const char *const causes[][2] = {
        {"UNSUPPORTED_VERSION", "it was compiled for a newer Java; use javac --release"},
        {"FAILS_VERIFICATION", "its code does not verify against the classes that are running"},
        {"INVALID_CLASS_FORMAT", "the class file is malformed"},
        {"INVALID_CLASS", "it cannot be linked, as when a class that it needs is missing"},
        {"INTERNAL", "it cannot be linked, as when a class that it needs is missing"}};
    for (size_t i = 0; error && i < HP_COUNT(causes); i++)
        if (strstr(error->message, causes[i][0]))
            return hp_explain(error, "the JVM does not take the new class: %s", causes[i][1]);
    return error && error->code == HOTPATCH_REFUSED
               ? hp_explain(error, "the JVM does not take the change")
               : error;
}

static hp_error *ask_for_copies(hp_jvm *jvm, hp_java_copies *copies, uint32_t *release) {
    hp_agent_message message = {.code = HP_AGENT_COPIES};
    HP_TRY(hp_jvm_ask_for_copies(jvm, &message, (hp_bytes){0}, copies));
    *release = message.other;
    return NULL;
}

/* The service puts an installed patch back only if nobody has taken it off on purpose. */
static hp_error *note_reverted(hp_jvm *jvm) {
    hp_ledger *ledger = &jvm->ledger;
    HP_EACH (patch, &ledger->patches) {
        hp_bytes hash = {patch->hash, sizeof patch->hash};
        size_t kept = 0;
        HP_EACH (other, &ledger->reverted)
            if (!hp_bytes_equal(*other, hash) &&
                other + MAX_REVERTED > ledger->reverted.items + ledger->reverted.count)
                ledger->reverted.items[kept++] = *other;
        ledger->reverted.count = kept;
        if (!patch->is_wanted)
            HP_PUSH(jvm->arena, &ledger->reverted, hash);
    }
    return NULL;
}

hp_error *hp_java_commit(hp_jvm *jvm, uint32_t retried_serial, hotpatch_report *report) {
    const hotpatch_options *options = jvm->options;
    hp_agent_message message = {options->dry_run ? HP_AGENT_REHEARSE : HP_AGENT_COMMIT,
                                .other = retried_serial};
    hp_bytes ledger;
    HP_TRY(note_reverted(jvm));
    HP_TRY(hp_ledger_encode(jvm->arena, &jvm->ledger, jvm->agent_version, &ledger));
    if (options->progress && !options->progress(options->context, NULL))
        return hp_fail(HOTPATCH_FAILED, "cancelled");
    uint64_t start = hp_now();
    HP_TRY(hp_explain_rejection(hp_agent_ask(jvm->agent, &message, ledger, NULL)));
    report->changed = report->by_runtime = report->threads_stopped = true;
    report->attempts = !options->dry_run;
    report->window_ns = options->dry_run ? 0 : hp_now() - start;
    if (options->max_pause_ns)
        hp_notice(jvm->program, "--max-pause does not bound a JVM's own pause");
    if (options->dry_run || !message.other)
        return NULL;
    hp_debug("other threads are loading classes, so the JVM's classes are looked at once more");
    hp_sleep(LOADING_TIME);
    hp_ignore(hp_agent_ask(jvm->agent, &(hp_agent_message){.code = HP_AGENT_COMMIT}, ledger, NULL));
    return NULL;
}

static hp_error *report_leaving(const hp_jvm *jvm, const hp_java_copies *copies, const char *except,
                                hotpatch_report *report) {
    HP_EACH (patch, &jvm->ledger.patches)
        if (!patch->is_wanted && (!except || strcmp(patch->name, except) != 0))
            HP_TRY(hp_java_report(jvm, patch, copies, report));
    return NULL;
}

static void keep_own_release(hp_java_patch *patch, uint32_t release) {
    uint32_t best = 0;
    size_t kept = 0;
    HP_EACH (edit, &patch->edits)
        best = edit->release <= release && edit->release > best ? edit->release : best;
    HP_EACH (edit, &patch->edits)
        if (edit->release == best && *edit->from.class_name)
            patch->edits.items[kept++] = *edit;
    patch->edits.count = kept;
}

static hp_error *make_edits(application *self) {
    HP_TRY(hp_jvm_list_classes(self->jvm));
    if (!self->request->is_pinned)
        return hp_compare_with_running(self->jvm, self->release, self->request);
    keep_own_release(self->patch, self->release);
    if (!self->patch->edits.count)
        hp_notice(self->jvm->program,
                  "the patch changes nothing on Java %u, for which both jars have the same code",
                  self->release);
    HP_EACH (edit, &self->patch->edits)
        if (edit->kind == HP_JAVA_REDIRECT)
            HP_TRY(hp_resolve_redirect(self->jvm, self->patch, edit));
    return NULL;
}

static hp_error *note_waiting(application *self, const char *name) {
    const char *namesakes = hp_jvm_namesakes(self->jvm, name);
    const char *dotted = hp_java_dotted(self->jvm->arena, name);
    if (*namesakes && !strchr(name, '/') && !self->jvm->options->keeps_waiting)
        return hp_refuse("no class is called %s; give its package too, or write *.%s for any\n"
                         "Loaded classes of that name:%s",
                         dotted, dotted, namesakes);
    hp_notice(self->jvm->program, "%s is not loaded%s; the patch waits for it%s%s", dotted,
              *self->patch->loader ? " by such a loader" : "",
              *namesakes ? "\nLoaded classes of that name:" : "", namesakes);
    return NULL;
}

static bool has_loader(const hp_java_copies *copies, const hp_java_copy *copy) {
    HP_EACH (other, copies)
        if (hp_same_loader(other, copy))
            return true;
    return false;
}

/* A fix is checked whole and takes effect at once, so each loader that has one of its classes is
 * made to load the others. */
static hp_error *load_rest_of_fix(application *self, const hp_java_copy *beside) {
    const hp_java_patch *patch = self->patch;
    bool adds_classes = false;
    HP_EACH (edit, &patch->edits)
        adds_classes = adds_classes || edit->kind == HP_JAVA_ADD;
    HP_EACH (edit, &patch->edits) {
        hp_java_copies found = {0};
        if (edit->kind == HP_JAVA_REPLACE)
            HP_TRY(hp_jvm_load_copy(self->jvm, beside->handle, edit->from.class_name, "", &found));
        if (found.count && adds_classes && !hp_same_loader(found.items, beside))
            return hp_refuse("the patch adds code that %s and %s share, but different loaders have "
                             "them; make a patch for each jar",
                             hp_java_dotted(self->jvm->arena, beside->name),
                             hp_java_dotted(self->jvm->arena, found.items->name));
    }
    return NULL;
}

static hp_error *load_classes(application *self) {
    hp_java_copies loaders = {0};
    hp_strings absent = {0};
    HP_EACH (edit, &self->patch->edits) {
        hp_java_copies copies = {0};
        const char *name = edit->from.class_name;
        if (edit->kind > HP_JAVA_REPLACE || strchr(name, '*'))
            continue;
        HP_TRY(hp_jvm_find_copies(self->jvm, name, self->patch->loader, &copies));
        if (!copies.count && (edit->kind != HP_JAVA_REPLACE || !absent.count))
            HP_PUSH(self->jvm->arena, &absent, name);
        HP_EACH (copy, &copies)
            if (edit->kind == HP_JAVA_REPLACE && !has_loader(&loaders, copy))
                HP_PUSH(self->jvm->arena, &loaders, *copy);
    }
    HP_EACH (copy, &loaders)
        HP_TRY(load_rest_of_fix(self, copy));
    for (size_t i = 0; !loaders.count && i < absent.count; i++)
        HP_TRY(note_waiting(self, absent.items[i]));
    return NULL;
}

static hp_error *check_neighbour(const application *self, const hp_java_patch *other) {
    hp_jvm *jvm = self->jvm;
    const hp_java_member *hidden = hp_hidden_method(jvm->arena, other, self->patch);
    if (hidden && self->request->is_pinned && !jvm->options->allow_hiding)
        return hp_refuse("it would hide what %s did to %s; revert that first if this patch has its "
                         "fix too, or use --allow-hiding",
                         other->name, hp_java_place(jvm->arena, hidden));
    if (hidden)
        hp_notice(jvm->program, "it hides what %s did to %s", other->name,
                  hp_java_place(jvm->arena, hidden));
    HP_EACH (edit, &other->edits)
        HP_EACH (own, &self->patch->edits)
            if (own->kind == HP_JAVA_REPLACE && edit->kind <= HP_JAVA_SET &&
                hp_edit_covers(edit, own->from.class_name))
                hp_notice(jvm->program, "%s stays %s, by %s",
                          hp_java_place(jvm->arena, &edit->from),
                          edit->kind == HP_JAVA_SET ? "set" : "redirected", other->name);
    return NULL;
}

/* What a patch adds lies in classes of its own, so its successor begins with new static fields. */
static hp_error *check_state(const application *self, const hp_java_patch *other) {
    hp_jvm *jvm = self->jvm;
    const char *field = hp_restarted_field(jvm->arena, other, self->patch);
    if (field && !jvm->options->allow_hiding)
        return hp_refuse("it would start %s afresh, which %s added and the program may have "
                         "changed; --allow-hiding accepts that",
                         field, other->name);
    if (field)
        hp_notice(jvm->program, "the static fields that %s added, such as %s, start afresh",
                  other->name, field);
    return NULL;
}

/* The earlier agent's changes would be taken for the class that the fix was made against. */
static hp_error *check_released(const application *self, const hp_java_patch *other) {
    bool is_in_the_way = self->jvm->options->replace;
    HP_EACH (own, &self->patch->edits)
        is_in_the_way = is_in_the_way || (own->kind == HP_JAVA_REPLACE &&
                                          hp_patch_covers(other, own->from.class_name));
    return is_in_the_way
               ? hp_refuse("%s was applied by an earlier release, and is in the way; revert "
                           "it first, and apply it again if it is still wanted",
                           other->name)
               : NULL;
}

static hp_error *refuse_version(hp_jvm *jvm, const hp_java_copy *copy) {
    return hp_refuse("the patch was made for another version of %s than %s has",
                     hp_java_dotted(jvm->arena, copy->name), copy->loader);
}

/* Finds what the patch would make of each loaded copy. */
static hp_error *try_on_copies(application *self, hp_java_copies *copies, hp_java_copies *patched) {
    hp_jvm *jvm = self->jvm;
    hp_agent_message message = {HP_AGENT_REHEARSE, .other = self->patch->serial};
    hp_bytes ledger;
    copies->count = patched->count = 0;
    HP_TRY(hp_ledger_encode(jvm->arena, &jvm->ledger, HP_LEDGER_VERSION, &ledger));
    HP_TRY(hp_explain_rejection(hp_jvm_ask_for_copies(jvm, &message, ledger, copies)));
    HP_EACH (copy, copies) {
        hp_debug("%s in %s: state %d", copy->name, copy->loader, copy->state);
        if (copy->serial == self->patch->serial && copy->state <= HP_COPY_PATCHED)
            HP_PUSH(jvm->arena, patched, *copy);
    }
    return NULL;
}

/* Half of a fix is not known to be safe, so a loader with another version of one class gets none.
 */
static hp_error *rehearse(application *self, hp_java_copies *copies) {
    hp_jvm *jvm = self->jvm;
    hp_java_patch *entry = &jvm->ledger.patches.items[jvm->ledger.patches.count - 1];
    hp_java_copies patched = {0};
    hp_java_copy other = {0};
    const char *obstacles = "";
    HP_TRY(try_on_copies(self, copies, &patched));
    HP_EACH (copy, copies) {
        if (copy->serial != entry->serial || copy->state != HP_COPY_OTHER_VERSION)
            continue;
        other = *copy;
        if (has_loader(&patched, copy))
            HP_PUSH(jvm->arena, &entry->spared, copy->loader);
    }
    if (entry->spared.count)
        HP_TRY(try_on_copies(self, copies, &patched));
    HP_EACH (copy, &patched)
        if (copy->state == HP_COPY_OBSTRUCTED && !strstr(obstacles, copy->detail))
            obstacles = hp_format(jvm->arena, "%s\n%s", obstacles, copy->detail);
    if (*obstacles)
        return hp_refuse("%s", obstacles + 1);
    const hp_java_patch *predecessor = hp_java_predecessor(jvm, self->patch, other.name);
    if (predecessor && !patched.count)
        return hp_refuse("%s", hp_explain_predecessor(jvm->arena, predecessor));
    if (predecessor)
        hp_notice(jvm->program, "some copies are not patched: %s",
                  hp_explain_predecessor(jvm->arena, predecessor));
    if (other.name && !patched.count && !jvm->options->keeps_waiting)
        return refuse_version(jvm, &other);
    return hp_link_patch(jvm, self->patch, &patched);
}

static bool has_lapses(const application *self, const hp_java_patch *patch) {
    bool meets_other_version = patch->copies[HP_COPY_OTHER_VERSION];
    if (hp_java_predecessor(self->jvm, patch, meets_other_version) ||
        (meets_other_version && !patch->copies[HP_COPY_PATCHED] &&
         !self->jvm->options->keeps_waiting))
        return true;
    HP_EACH (copy, &self->before)
        if (copy->serial == patch->serial && hp_is_lapse(copy->state))
            return true;
    return false;
}

static hp_error *enter(application *self) {
    hp_jvm *jvm = self->jvm;
    hp_java_copies copies = {0};
    HP_EACH (other, &self->released->ledger.patches)
        HP_TRY(check_released(self, other));
    HP_EACH (other, &jvm->ledger.patches)
        if (other->is_wanted)
            HP_TRY(check_neighbour(self, other));
    HP_EACH (other, &jvm->ledger.patches)
        HP_TRY(check_state(self, other));
    HP_TRY(load_classes(self));
    self->patch->is_wanted = true;
    self->patch->applied_at = time(NULL);
    self->patch->serial = ++jvm->ledger.last_serial;
    self->patch->minds_agents = hp_jvm_has_other_agents(jvm);
    HP_PUSH(jvm->arena, &jvm->ledger.patches, *self->patch);
    HP_TRY(hp_check_cycles(jvm, self->patch));
    HP_TRY(rehearse(self, &copies));
    HP_TRY(hp_java_commit(jvm, self->patch->serial, self->report));
    if (!jvm->options->dry_run) {
        copies.count = 0;
        HP_TRY(ask_for_copies(jvm, &copies, &self->release));
    }
    HP_TRY(report_leaving(jvm, &self->before, self->patch->name, self->report));
    HP_TRY(hp_java_report(jvm, self->patch, &copies, self->report));
    HP_EACH (copy, &copies)
        if (copy->serial == self->patch->serial && hp_is_lapse(copy->state))
            hp_notice(jvm->program, "%s in %s is not patched: %s",
                      hp_java_dotted(jvm->arena, copy->name), copy->loader, copy->detail);
    return NULL;
}

/* The patch is the one that an earlier release applied under this name, or else it is refused. */
static hp_error *check_released_twin(application *self, bool is_same) {
    hotpatch_patch *found = NULL;
    if (!is_same)
        return hp_name_is_taken(self->patch->name, "choose another name");
    hp_jvm_disconnect(self->jvm);
    HP_TRY(hp_jvm_connect(self->released));
    HP_TRY(hp_released_list(self->released, &found));
    for (; found; found = found->next)
        if (strcmp(found->name, self->patch->name) == 0 && found->differences)
            return hp_fail(HOTPATCH_DRIFT,
                           "it was applied before, but %s now has %s; revert it first",
                           found->differences->place, found->differences->found);
    return NULL;
}

static bool has_hash(const hp_java_patch *one, const hp_java_patch *other) {
    return one && memcmp(one->hash, other->hash, sizeof one->hash) == 0;
}

/* With --replace the others still have to go. */
static hp_error *keep(application *self, hp_java_patch *existing) {
    existing->is_wanted = true;
    self->report->hash = hp_hex(self->jvm->arena, existing->hash, sizeof existing->hash, "");
    if (!self->jvm->options->replace || self->jvm->ledger.patches.count == 1)
        return NULL;
    HP_TRY(report_leaving(self->jvm, &self->before, NULL, self->report));
    return hp_java_commit(self->jvm, 0, self->report);
}

hp_error *hp_java_apply(hp_jvm *jvm, hp_jvm *released, hp_java_request *request,
                        hotpatch_report *report) {
    hp_java_patch *patch = &request->patch;
    application self = {jvm, released, request, patch, .report = report};
    hp_java_patch *existing = applied_as(jvm, patch->name);
    const hp_java_patch *earlier = applied_as(released, patch->name);
    report->name = patch->name;
    report->hash = hp_hex(jvm->arena, patch->hash, sizeof patch->hash, "");
    patch->loader = jvm->options->loader ? jvm->options->loader : "";
    patch->drops_instrumentation = jvm->options->drop_instrumentation;
    HP_TRY(ask_for_copies(jvm, &self.before, &self.release));
    HP_EACH (other, &jvm->ledger.patches)
        other->is_wanted = !jvm->options->replace && other != existing;
    bool is_whole = existing && !has_lapses(&self, existing) &&
                    strcmp(existing->loader, patch->loader) == 0 &&
                    existing->drops_instrumentation == patch->drops_instrumentation;
    if (is_whole && has_hash(existing, patch))
        return keep(&self, existing);
    if (earlier && !request->is_pinned)
        return check_released_twin(&self, has_hash(earlier, patch));
    /* Edits are the same if they mean the same, however they were spelled. */
    HP_TRY(make_edits(&self));
    if (earlier)
        return check_released_twin(&self, hp_same_java_edits(earlier, patch));
    bool is_same = existing && (has_hash(existing, patch) || hp_same_java_edits(existing, patch));
    if (existing && !is_same && !jvm->options->replace)
        return hp_name_is_taken(patch->name, "choose another name");
    return is_same && is_whole && !request->is_stored ? keep(&self, existing) : enter(&self);
}

bool hp_choose_reverted(hp_jvm *jvm, const char *name, hotpatch_report *report) {
    const char *names = "";
    HP_EACH (patch, &jvm->ledger.patches) {
        patch->is_wanted = name && strcmp(patch->name, name) != 0;
        if (patch->is_wanted)
            continue;
        names = hp_format(jvm->arena, "%s%s%s", names, *names ? ", " : "", patch->name);
        report->hash = name ? hp_hex(jvm->arena, patch->hash, sizeof patch->hash, "") : NULL;
    }
    report->name = name ? hp_format(jvm->arena, "%s", name) : names;
    return *names;
}

hp_error *hp_java_revert(hp_jvm *jvm, const char *name, hotpatch_report *report) {
    hp_java_copies copies = {0};
    if (!hp_choose_reverted(jvm, name, report))
        return NULL;
    HP_TRY(ask_for_copies(jvm, &copies, &(uint32_t){0}));
    HP_TRY(report_leaving(jvm, &copies, NULL, report));
    return hp_java_commit(jvm, 0, report);
}
