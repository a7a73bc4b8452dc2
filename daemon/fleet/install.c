#include "daemon/fleet/install.h"

#include "api/provenance.h"
#include "daemon/edits.h"
#include "daemon/encode.h"
#include "daemon/fleet/batch.h"
#include "daemon/fleet/exclusions.h"
#include "daemon/fleet/expiry.h"
#include "daemon/fleet/remarks.h"
#include "daemon/fleet/rollout.h"
#include "daemon/fleet/succession.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/store/claim.h"
#include "daemon/store/deadlines.h"
#include "daemon/store/entry.h"
#include "daemon/store/suspensions.h"
#include "daemon/verbose.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <time.h>

json_t *store_change_begin(store_change *self) {
    const hotpatch_options *options = &self->request->options;
    json_t *failure =
        options->dry_run ? NULL : store_lock(&self->patches, options_timeout_ms(options));
    return failure ? failure : store_list(&self->patches, &self->entries);
}

json_t *store_change_end(store_change *self, json_t *reply) {
    const call *request = self->request;
    json_t *parameters = json_object_get(reply, "parameters");
    const char *error = call_string(reply, "error");
    const char *result = self->is_changed ? "done" : "unchanged";
    /* Our exit would not end the lock while a worker that hangs shares the descriptor. */
    store_unlock(&self->patches);
    if (!request->options.dry_run)
        log_outcome(
            error ? LOG_WARNING : LOG_NOTICE,
            &(log_request){request->caller, request->method, .patch = self->name,
                           .hash = call_string(self->entry, "hash"),
                           .result = error ? log_result_name(proto_exit_code(error)) : result,
                           .detail = call_message(reply)});
    if (json_object_get(parameters, "results"))
        json_object_update_new(parameters,
                               json_pack("{s:s,s:b,s:b}", "name", self->name, "changed",
                                         self->is_changed, "dryRun", request->options.dry_run));
    json_decref(self->entry);
    json_decref(self->entries);
    json_decref(self->exclusions);
    return reply;
}

static json_t *make_entry(store_change *self, store_patch patch) {
    const call *request = self->request;
    hotpatch_error *error =
        hotpatch_inspect(request->handle, self->name, patch.bytes, patch.size, &self->contents);
    if (error)
        return call_library_error(error);
    const hotpatch_patch *contents = self->contents;
    if (!contents->build_id && contents->sites && strcmp(contents->sites->kind, "class") == 0)
        return call_error(EXIT_REFUSED,
                          "these classes do not say which version they were made against; make a "
                          "patch with hotpatch-build --target OLD.jar --new NEW.jar");
    if (!contents->build_id)
        return call_error(EXIT_REFUSED,
                          "it is pinned to no build, so nothing tells which processes it is for; "
                          "make it with hotpatch-build");
    if (request->options.replace)
        return call_error(EXIT_REFUSED, "an installed patch cannot replace others; uninstall them");
    json_t *facts = encode_patch(contents);
    json_t *options = json_object();
    json_object_update(options, json_object_get(request->parameters, "options"));
    /* These two are about this call, not about the patch. */
    json_object_del(options, "dryRun");
    json_object_del(options, "verbose");
    /* These are in the patch by now. */
    json_object_del(options, "classes");
    self->entry = entry_describe(facts);
    json_decref(facts);
    json_object_set_new(self->entry, "options", options);
    self->name = call_string(self->entry, "name");
    return NULL;
}

static bool has_same(const json_t *one, const json_t *other, const char *key) {
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static bool is_among(const json_t *entries, const json_t *entry) {
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (json_array_get(entries, i) == entry)
            return true;
    return false;
}

static json_t *check_conflicts(const store_change *self, const json_t *superseded) {
    const json_t *installed = store_find(self->entries, self->name, STORE_INSTALLED);
    const json_t *leaving = store_find(self->entries, self->name, STORE_LEAVING);
    for (size_t i = 0; i < json_array_size(self->entries); i++) {
        const json_t *other = json_array_get(self->entries, i);
        bool has_same_name = other == installed || other == leaving;
        bool has_same_patch = has_same(other, self->entry, "hash");
        if (has_same_name && call_string(other, "problem"))
            return call_error(EXIT_REFUSED, "%s; uninstall it first",
                              call_string(other, "problem"));
        if (has_same_name && !has_same_patch && !is_among(superseded, other))
            return call_error(EXIT_REFUSED,
                              "the name %s is taken by an installed patch with different content; "
                              "uninstall that first, or rename this one",
                              self->name);
        if (has_same_patch && !has_same_name)
            return call_error(EXIT_REFUSED, "the same patch is installed as %s",
                              call_string(other, "name"));
    }
    return NULL;
}

static bool is_intact(const store_change *self, const json_t *entry) {
    json_t *failure = store_verify(&self->patches, entry);
    json_decref(failure);
    return !failure;
}

static json_t *put_in_store(store_change *self, store_patch patch) {
    json_t *present = store_find(self->entries, self->name, STORE_INSTALLED);
    const json_t *leaving = store_find(self->entries, self->name, STORE_LEAVING);
    const json_t *newest = json_array_get(self->entries, json_array_size(self->entries) - 1);
    /* An entry of this name with another patch is one that is superseded. */
    present = has_same(present, self->entry, "hash") ? present : NULL;
    /* A signature is kept even without keys, so that it is there when they come. */
    const char *given = call_string(self->request->parameters, "signature");
    const char *kept = call_string(present, "signature");
    json_object_set_new(self->entry, "signature", json_string(given ? given : kept));
    self->is_changed = !present || (given && (!kept || strcmp(given, kept) != 0)) ||
                       !has_same(present, self->entry, "options") || !is_intact(self, present);
    verbose_log("the store %s %s %s with these options", self->patches.path,
                self->is_changed ? "lacks" : "already has", self->name);
    json_object_update_new(
        self->entry,
        json_pack("{s:I,s:I}", "installedAt",
                  present ? call_number(present, "installedAt") : (json_int_t)time(NULL), "order",
                  present ? call_number(present, "order") : call_number(newest, "order") + 1));
    if (self->request->options.dry_run)
        return NULL;
    if (!self->is_changed)
        json_object_set(self->entry, "file", json_object_get(present, "file"));
    json_t *failure = self->is_changed ? store_write(&self->patches, self->entry, patch) : NULL;
    failure = failure ? failure : claim_check_possible(&self->patches, self->entry);
    failure = failure ? failure : store_migrate(&self->patches);
    return failure || !leaving ? failure : store_remove(&self->patches, leaving);
}

/* It comes before the patch is stored, which must never be there without its deadline. */
static json_t *set_limits(const store_change *self, const json_t *superseded, bool *is_changed) {
    const call *request = self->request;
    int64_t deadline = expiry_deadline(request);
    json_t *suspensions = suspensions_list(&self->patches, self->entry);
    bool resumes = json_array_size(suspensions) && call_flag(request->parameters, "resume");
    json_decref(suspensions);
    if (deadline && json_array_size(superseded))
        return call_error(EXIT_REFUSED,
                          "it takes the place of %s, which would not come back when the time is up",
                          call_string(json_array_get(superseded, 0), "name"));
    *is_changed = resumes || deadline != deadlines_of_entry(&self->patches, self->entry);
    if (request->options.dry_run)
        return NULL;
    json_t *failure = deadlines_set_for_entry(&self->patches, self->entry, deadline);
    return failure || !resumes ? failure : suspensions_lift(&self->patches, self->entry);
}

/* To install it again is no resumption: a tool that keeps patches installed does that all day. */
static void mention_suspensions(const store_change *self, json_t *reply) {
    json_t *suspensions = suspensions_list(&self->patches, self->entry);
    for (size_t i = 0; i < json_array_size(suspensions); i++)
        if (!call_flag(self->request->parameters, "resume"))
            call_add_notice(reply,
                            json_sprintf("it stays suspended for %s, until you add --resume",
                                         call_string(json_array_get(suspensions, i), "program")));
    json_decref(suspensions);
}

static void mention_changes(const store_change *self, bool had_deadline, json_t *reply) {
    const json_t *earlier = store_find(self->entries, self->name, STORE_INSTALLED);
    if (!has_same(earlier, self->entry, "hash"))
        return;
    remarks_compare_options(earlier, self->entry, reply);
    if (had_deadline != expiry_is_wanted(self->request))
        call_add_notice(reply,
                        json_string(had_deadline ? "this drops --for, so it stays installed"
                                                 : "this adds --for; it was installed for good"));
}

static json_t *install(store_change *self, store_patch patch, json_t *superseded) {
    call *request = self->request;
    bool has_new_limits = false;
    json_t *failure = make_entry(self, patch);
    failure = failure ? failure : exclusions_read(&self->exclusions);
    if (!failure)
        failure =
            (request->options.dry_run ? store_open : store_create)(request->store, &self->patches);
    failure = failure ? failure : store_change_begin(self);
    failure = failure ? failure : succession_check(self, self->contents, superseded);
    failure = failure ? failure : check_conflicts(self, superseded);
    bool had_deadline = !failure && deadlines_of_entry(&self->patches, self->entry);
    failure = failure ? failure : set_limits(self, superseded, &has_new_limits);
    failure = failure ? failure : put_in_store(self, patch);
    failure = failure ? failure : succession_remove(self, superseded);
    if (failure)
        return failure;
    store_unlock(&self->patches);
    self->is_changed = self->is_changed || has_new_limits;
    json_t *reply = batch_reply(rollout_run(&(rollout){request, &self->patches, self->entry, patch,
                                                       .is_ordered = true, self->exclusions},
                                            NULL));
    for (size_t i = 0; i < json_array_size(superseded); i++)
        call_add_notice(reply, json_sprintf("it takes the place of %s in the store",
                                            call_string(json_array_get(superseded, i), "name")));
    mention_changes(self, had_deadline, reply);
    mention_suspensions(self, reply);
    if (!hp_succeeded(hp_check_architecture(patch.bytes, patch.size)))
        call_add_notice(reply, json_sprintf("it is for %s, so it stays idle on this machine",
                                            hp_architecture_of(patch.bytes, patch.size)));
    if (request->is_private)
        call_add_notice(reply, json_string("the service is not running, and new processes get the "
                                           "patch only once it does: systemctl enable --now "
                                           "hotpatchd"));
    return reply;
}

static json_t *read_patch(const call *request, store_patch *patch) {
    const json_t *given = request->parameters;
    if (call_string(given, "patch")) {
        patch->bytes = proto_decode_bytes(call_string(given, "patch"), &patch->size);
        return patch->bytes ? NULL : call_invalid_parameter("patch");
    }
    hotpatch_error *error =
        edits_pack(request, call_flag(given, "redirect") ? EDITS_REDIRECT : EDITS_SET,
                   (pid_t)call_number(given, "pinTo"), &patch->bytes, &patch->size);
    return error ? call_library_error(error) : NULL;
}

json_t *install_answer(call *request) {
    store_change self = {request, .patches.directory = -1,
                         .name = call_string(request->parameters, "name")};
    store_patch patch = {0};
    json_t *failure = read_patch(request, &patch);
    if (failure)
        return failure;
    json_t *superseded = json_array();
    json_t *reply = store_change_end(&self, install(&self, patch, superseded));
    json_decref(superseded);
    free(patch.bytes);
    return reply;
}
