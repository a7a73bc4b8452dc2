/* Uninstall. A process's patch is recognised by its hash: anyone may give a patch any name. */
#include "daemon/fleet/install.h"

#include "base/error.h"
#include "daemon/fleet/batch.h"
#include "daemon/fleet/exposure.h"
#include "daemon/fleet/witness.h"
#include "daemon/outcome.h"
#include "daemon/store/claim.h"
#include "daemon/store/entry.h"
#include "daemon/store/failures.h"
#include "daemon/verbose.h"
#include "proto/varlink.h"

#include <string.h>

typedef struct {
    store_change change;
    json_t *recovered_hashes; /* NULL unless the entry is damaged */
} removal;

/* A hash from a damaged file may be that of another patch, so the name must match as well. */
static hotpatch_error *find_damaged_patch(const removal *self, hotpatch_view *view,
                                          const char **name) {
    for (size_t i = 0; i < json_array_size(self->recovered_hashes); i++) {
        const char *hash = json_string_value(json_array_get(self->recovered_hashes, i));
        const char *held_as = NULL;
        HP_TRY(hotpatch_view_name(view, hash, &held_as));
        if (held_as && strcmp(held_as, self->change.name) == 0)
            *name = held_as;
    }
    return NULL;
}

/* Sets `name` to what the process calls the patch, if it holds it. */
static hotpatch_error *find_patch(const removal *self, hotpatch_view *view, const char **name) {
    const json_t *entry = self->change.entry;
    if (self->recovered_hashes)
        return find_damaged_patch(self, view, name);
    if (hp_succeeded(hotpatch_view_name(view, call_string(entry, "hash"), name)))
        return NULL;
    /* Unreadable records matter only if the process runs the build. Asking that also waits for a
     * request that is just writing them, so the second reading counts. */
    if (exposure_standing(view, entry) == HOTPATCH_UNRELATED)
        return NULL;
    return hotpatch_view_name(view, call_string(entry, "hash"), name);
}

static json_t *judge(const removal *self, hotpatch_view *view, pid_t pid) {
    const char *name = NULL;
    bool is_readable = hp_succeeded(find_patch(self, view, &name));
    bool has_namesake = false;
    if (name)
        return exposure_choose(pid, view, "it holds the patch");
    if (!is_readable && !self->recovered_hashes)
        return exposure_choose(pid, view, "it runs the build, and its records cannot be read");
    if (self->recovered_hashes)
        hp_ignore(hotpatch_view_holds(view, self->change.name, &has_namesake));
    if (!has_namesake)
        return exposure_pass_over(pid, view, "it lacks the patch");
    json_t *finding = exposure_choose(pid, view, "it holds a patch of the same name");
    json_object_set_new(finding, "skip",
                        json_string("its patch of that name matches nothing that is left of the "
                                    "damaged entry; if it is the same, use `hotpatchctl revert`"));
    return finding;
}

static json_t *look(void *context, pid_t pid) {
    hotpatch_view *view = exposure_open(pid);
    json_t *finding = view ? judge(context, view, pid) : NULL;
    hotpatch_view_free(view);
    return finding;
}

static json_t *revert(void *context, pid_t pid) {
    const removal *self = context;
    call *request = self->change.request;
    hotpatch_view *view = NULL;
    const char *name = NULL;
    hotpatch_error *error = hotpatch_view_open(pid, NULL, &view);
    request->pid = pid;
    if (view)
        error = find_patch(self, view, &name);
    if (name && !error)
        error = hotpatch_revert(request->handle, pid, name);
    json_t *reply = name || error ? outcome_of_change(request, error) : NULL;
    hotpatch_view_free(view);
    if (!request->options.dry_run)
        witness_change(request->store, pid);
    return reply;
}

static json_t *revert_everywhere(store_change *change) {
    removal self = {*change, NULL};
    if (call_string(change->entry, "problem")) {
        self.recovered_hashes =
            entry_recover_hashes(change->patches.directory, call_string(change->entry, "file"));
        verbose_log("%s; going by the %zu hashes that it still yields",
                    call_string(change->entry, "problem"), json_array_size(self.recovered_hashes));
    }
    batch_job job = {.look = look, .work = revert, .context = &self, .follows_forks = true};
    json_t *reply = batch_reply(batch_run(change->request, &job, NULL));
    json_decref(self.recovered_hashes);
    return reply;
}

static void forget_failures(const store *patches) {
    json_t *remaining = NULL;
    json_decref(store_list(patches, &remaining));
    if (remaining)
        failures_review(patches, remaining, NULL);
    json_decref(remaining);
}

/* The entry stays in the store, marked as leaving, until no process holds the patch. */
static json_t *withdraw(store_change *self) {
    self->is_changed = true;
    if (self->request->options.dry_run)
        return revert_everywhere(self);
    json_t *failure = store_retire(&self->patches, self->entry);
    if (failure)
        return failure;
    json_t *reply = claim_await_all(&self->patches, self->entry, self->request);
    reply = reply ? reply : revert_everywhere(self);
    if (json_object_get(reply, "error"))
        call_add_notice(reply, json_string("no new process gets the patch; uninstall it again to "
                                           "revert it in the rest"));
    else if (!(failure = store_remove(&self->patches, self->entry)))
        failure = store_forget(&self->patches, self->entry);
    forget_failures(&self->patches);
    if (failure)
        json_decref(reply);
    return failure ? failure : reply;
}

/* For `uninstall fix.o`, the answer "not installed" would tell a script that the patch is gone. */
static json_t *refuse_file_name(const store_change *self) {
    const char *file = basename(self->name);
    for (size_t i = 0; i < json_array_size(self->entries); i++) {
        const char *name = call_string(json_array_get(self->entries, i), "name");
        const char *ending =
            name && strncmp(file, name, strlen(name)) == 0 ? file + strlen(name) : "";
        if (strcmp(ending, ".hp") == 0 || strcmp(ending, ".o") == 0)
            return call_error(EXIT_REFUSED, "%s is a file; the patch is installed as %s",
                              self->name, name);
    }
    return NULL;
}

static json_t *say_not_installed(const store_change *self) {
    json_t *reply = batch_reply(json_array());
    for (size_t i = 0; i < json_array_size(self->entries); i++) {
        const char *other = call_string(json_array_get(self->entries, i), "name");
        if (other)
            call_add_notice(reply, json_sprintf("%s is installed", other));
    }
    return reply;
}

json_t *uninstall_answer(call *request) {
    store_change self = {request, .name = call_string(request->parameters, "name")};
    json_t *reply = store_open(request->store, &self.patches);
    reply = reply ? reply : store_change_begin(&self);
    if (reply)
        return store_change_end(&self, reply);
    json_t *present = store_find(self.entries, self.name, STORE_INSTALLED);
    self.entry =
        json_incref(present ? present : store_find(self.entries, self.name, STORE_LEAVING));
    reply = self.entry ? withdraw(&self) : refuse_file_name(&self);
    return store_change_end(&self, reply ? reply : say_not_installed(&self));
}
