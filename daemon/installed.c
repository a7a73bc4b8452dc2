/* Install and Uninstall. */
#include "daemon/installed.h"

#include "daemon/crowd.h"
#include "daemon/encode.h"
#include "daemon/exposure.h"
#include "daemon/failures.h"
#include "daemon/lasting.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <time.h>

typedef struct {
    call *request;
    store patches;
    json_t *entries;
    json_t *entry;
    const char *name;
    bool is_changed;
} ledger;

json_t *installed_describe(const json_t *entry) {
    static const char *const keys[] = {"name",    "description", "hash",       "module",
                                       "buildId", "cves",        "installedAt"};
    json_t *described = json_object();
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        json_object_set(described, keys[i], json_object_get(entry, keys[i]));
    return described;
}

static json_t *open_ledger(ledger *self, bool create) {
    const call *request = self->request;
    bool is_dry = request->options.dry_run;
    json_t *failure = store_open(request->store, create && !is_dry, &self->patches);
    if (!failure && !is_dry)
        failure = store_lock(&self->patches, options_timeout_ms(&request->options));
    return failure ? failure : store_list(&self->patches, &self->entries);
}

/* Logs what became of the store, and adds that to the reply. */
static json_t *conclude(ledger *self, json_t *reply) {
    const call *request = self->request;
    json_t *parameters = json_object_get(reply, "parameters");
    const char *error = call_string(reply, "error");
    const char *result = self->is_changed ? "done" : "unchanged";
    if (!request->options.dry_run)
        log_outcome(
            error ? LOG_WARNING : LOG_NOTICE,
            &(log_request){request->caller, request->method, .patch = self->name,
                           .hash = call_string(self->entry, "hash"),
                           .result = error ? log_result_name(proto_exit_code(error)) : result,
                           .detail = call_string(parameters, "message")});
    if (json_object_get(parameters, "results"))
        json_object_update_new(parameters,
                               json_pack("{s:s,s:b,s:b}", "name", self->name, "changed",
                                         self->is_changed, "dryRun", request->options.dry_run));
    json_decref(self->entry);
    json_decref(self->entries);
    return reply;
}

static json_t *make_entry(ledger *self, const void *patch, size_t size) {
    const call *request = self->request;
    const hotpatch_patch *contents = NULL;
    hotpatch_error *error = hotpatch_inspect(request->handle, self->name, patch, size, &contents);
    if (error)
        return call_library_error(error);
    if (contents->sites && strcmp(contents->sites->kind, "class") == 0)
        return call_error(EXIT_REFUSED,
                          "a Java patch is tied to no build, and cannot be installed; "
                          "give it to running JVMs with apply --unit or --exe");
    if (!contents->build_id)
        return call_error(EXIT_REFUSED,
                          "it is pinned to no build, so nothing tells which processes it is for; "
                          "make it with hotpatch-build");
    if (request->options.replace)
        return call_error(EXIT_REFUSED, "an installed patch cannot replace others; uninstall them");
    json_t *facts = encode_patch(contents);
    json_t *options = json_object();
    json_object_update(options, json_object_get(request->parameters, "options"));
    json_object_del(options, "dryRun");
    self->entry = installed_describe(facts);
    json_decref(facts);
    json_object_set_new(self->entry, "options", options);
    self->name = call_string(self->entry, "name");
    return NULL;
}

static bool has_same(const json_t *one, const json_t *other, const char *key) {
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static json_t *check_conflicts(const ledger *self) {
    for (size_t i = 0; i < json_array_size(self->entries); i++) {
        const json_t *other = json_array_get(self->entries, i);
        bool is_namesake =
            other == store_find(self->entries, self->name, call_flag(other, "leaving"));
        bool is_twin = has_same(other, self->entry, "hash");
        if (is_namesake && call_string(other, "problem"))
            return call_error(EXIT_REFUSED, "%s; uninstall it first",
                              call_string(other, "problem"));
        if (is_namesake && !is_twin)
            return call_error(EXIT_REFUSED,
                              "the name %s is taken by an installed patch with different content; "
                              "uninstall that first, or rename this one",
                              self->name);
        if (is_twin && !is_namesake)
            return call_error(EXIT_REFUSED, "the same patch is installed as %s",
                              call_string(other, "name"));
    }
    return NULL;
}

static bool is_intact(const ledger *self, const json_t *entry) {
    void *patch = NULL;
    size_t size = 0;
    json_t *failure = store_read(&self->patches, entry, &patch, &size);
    free(patch);
    json_decref(failure);
    return !failure;
}

static json_t *put(ledger *self, const void *patch, size_t size) {
    json_t *present = store_find(self->entries, self->name, false);
    const json_t *leaving = store_find(self->entries, self->name, true);
    const json_t *newest = json_array_get(self->entries, json_array_size(self->entries) - 1);
    self->is_changed =
        !present || !has_same(present, self->entry, "options") || !is_intact(self, present);
    json_object_update_new(
        self->entry,
        json_pack("{s:I,s:I}", "installedAt",
                  present ? call_number(present, "installedAt") : (json_int_t)time(NULL), "order",
                  present ? call_number(present, "order") : call_number(newest, "order") + 1));
    if (self->request->options.dry_run)
        return NULL;
    if (!self->is_changed)
        json_object_set(self->entry, "file", json_object_get(present, "file"));
    json_t *failure =
        self->is_changed ? store_write(&self->patches, self->entry, patch, size) : NULL;
    return failure || !leaving ? failure : store_remove(&self->patches, leaving);
}

static json_t *add(ledger *self, const void *patch, size_t size) {
    json_t *failure = make_entry(self, patch, size);
    failure = failure ? failure : open_ledger(self, true);
    failure = failure ? failure : check_conflicts(self);
    failure = failure ? failure : put(self, patch, size);
    if (failure)
        return failure;
    store_unlock(&self->patches);
    json_t *reply = crowd_reply(lasting_spread(
        &(lasting){self->request, &self->patches, self->entry, patch, size, true}, NULL));
    if (self->request->is_private)
        call_add_notice(reply, json_string("the service is not running, and new processes get the "
                                           "patch only once it does: systemctl enable --now "
                                           "hotpatchd"));
    return reply;
}

json_t *installed_add(call *request) {
    ledger self = {request, .name = call_string(request->parameters, "name")};
    size_t size = 0;
    void *patch = proto_decode_bytes(call_string(request->parameters, "patch"), &size);
    if (!patch)
        return call_service_error("InvalidParameter", "parameter", "patch");
    json_t *reply = conclude(&self, add(&self, patch, size));
    free(patch);
    return reply;
}

/* What the process calls the patch, or NULL. Only an entry that is damaged is known by its name. */
static const char *held_as(const ledger *self, hotpatch_view *view) {
    const char *hash = call_string(self->entry, "hash");
    const char *name = NULL;
    hotpatch_standing standing = HOTPATCH_UNPATCHED;
    bool holds = false;
    if (!hash) {
        hotpatch_error_free(hotpatch_view_holds(view, self->name, &holds));
        return holds ? self->name : NULL;
    }
    hotpatch_error *error = hotpatch_view_name(view, hash, &name);
    if (!error)
        return name;
    /* Its records cannot be read. If it runs the build, the revert is to say why. */
    hotpatch_error_free(error);
    hotpatch_error_free(
        hotpatch_view_standing(view, call_string(self->entry, "buildId"), hash, &standing));
    return standing == HOTPATCH_UNRELATED ? NULL : self->name;
}

static json_t *look(void *context, pid_t pid) {
    hotpatch_view *view = NULL;
    hotpatch_error_free(hotpatch_view_open(pid, NULL, &view));
    json_t *finding = view && held_as(context, view) ? exposure_finding(view) : NULL;
    hotpatch_view_free(view);
    return finding;
}

static json_t *revert(void *context, pid_t pid) {
    const ledger *self = context;
    call *request = self->request;
    hotpatch_view *view = NULL;
    hotpatch_error *error = hotpatch_view_open(pid, NULL, &view);
    const char *name = view ? held_as(self, view) : NULL;
    request->pid = pid;
    if (name)
        error = hotpatch_revert(request->handle, pid, name);
    json_t *reply = name || error ? call_changed(request, error) : NULL;
    hotpatch_view_free(view);
    return reply;
}

/* The entry stays, as one that is leaving, until no process holds the patch any more. */
static json_t *withdraw(ledger *self) {
    bool is_dry = self->request->options.dry_run;
    json_t *failure = is_dry ? NULL : store_retire(&self->patches, self->entry);
    if (failure)
        return failure;
    self->is_changed = true;
    json_t *reply =
        crowd_reply(crowd_run(self->request, &(crowd_job){look, revert, NULL, self, true}, NULL));
    if (is_dry)
        return reply;
    if (json_object_get(reply, "error"))
        call_add_notice(reply, json_string("no new process gets the patch; uninstall it again to "
                                           "revert it in the rest"));
    else
        failure = store_remove(&self->patches, self->entry);
    json_t *remaining = NULL;
    json_decref(store_list(&self->patches, &remaining));
    if (remaining)
        failures_review(&self->patches, remaining, NULL);
    json_decref(remaining);
    if (failure)
        json_decref(reply);
    return failure ? failure : reply;
}

/* "Not installed" would tell a script that the patch is gone. */
static json_t *refuse_file_name(const ledger *self) {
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

json_t *installed_remove(call *request) {
    ledger self = {request, .name = call_string(request->parameters, "name")};
    json_t *failure = open_ledger(&self, false);
    if (failure)
        return conclude(&self, failure);
    json_t *present = store_find(self.entries, self.name, false);
    self.entry = json_incref(present ? present : store_find(self.entries, self.name, true));
    if (self.entry)
        return conclude(&self, withdraw(&self));
    if ((failure = refuse_file_name(&self)))
        return conclude(&self, failure);
    json_t *reply = crowd_reply(json_array());
    for (size_t i = 0; i < json_array_size(self.entries); i++) {
        const char *other = call_string(json_array_get(self.entries, i), "name");
        if (other)
            call_add_notice(reply, json_sprintf("%s is installed", other));
    }
    return conclude(&self, reply);
}
