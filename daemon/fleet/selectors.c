#include "daemon/fleet/selectors.h"

#include "api/provenance.h"
#include "base/clock.h"
#include "daemon/edits.h"
#include "daemon/encode.h"
#include "daemon/fleet/batch.h"
#include "daemon/fleet/exclusions.h"
#include "daemon/fleet/exposure.h"
#include "daemon/fleet/groups.h"
#include "daemon/outcome.h"
#include "daemon/store/suspensions.h"
#include "process/host.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNRELATED "it does not run the module that the patch is for"

typedef struct {
    const call_method *method;
    call *request;
    const char *group, *exe; /* these and `pids` are NULL for `all` */
    const char *membership;  /* why a process of the group is chosen */
    const json_t *pids;
    json_t *exclusions;
    json_t *pin; /* the call's patch as from encode_patch, if it is pinned to a build */
} selection;

const json_t *selectors_listed(const json_t *parameters) {
    const json_t *pids = json_object_get(parameters, "pids");
    return json_is_array(pids) ? pids : NULL;
}

json_t *selectors_named(const call *request) {
    return request->pid ? json_pack("[i]", request->pid)
                        : json_deep_copy(selectors_listed(request->parameters));
}

int selectors_count(const json_t *parameters) {
    return (call_pid(parameters) != 0) + (selectors_listed(parameters) != NULL) +
           groups_count(parameters) + (call_string(parameters, "exe") != NULL) +
           call_flag(parameters, "all");
}

const char *selectors_out_of_range(const json_t *parameters) {
    const json_t *pids = selectors_listed(parameters);
    if (pids && (!json_array_size(pids) || json_array_size(pids) > PROTO_MAX_PIDS))
        return "pids";
    for (size_t i = 0; i < json_array_size(pids); i++)
        if (!call_is_pid(json_array_get(pids, i)))
            return "pids";
    return groups_out_of_range(parameters);
}

/* Unlike a view, a listing shows Java patches too. Only a process with patches can be busy or
 * damaged, so it counts when any name will do. */
static bool lists_patch(pid_t pid, const hotpatch_owner *owner, const char *name) {
    hotpatch_options options = {
        .size = sizeof options, .timeout_ns = 200 * HP_MS, .dry_run = true, .owner = owner};
    hotpatch *handle = NULL;
    const hotpatch_patch *patches = NULL;
    hotpatch_error *error = hotpatch_new(&options, &handle);
    error = error ? error : hotpatch_list(handle, pid, &patches);
    bool holds = error && !name &&
                 (hotpatch_error_code(error) == HOTPATCH_BUSY ||
                  hotpatch_error_code(error) == HOTPATCH_DRIFT);
    for (; !error && patches; patches = patches->next)
        holds = holds || !name || strcmp(patches->name, name) == 0;
    hotpatch_error_free(error);
    hotpatch_free(handle);
    return holds;
}

static json_t *look_for_patch(const call *request, hotpatch_view *view, pid_t pid) {
    const char *name = call_string(request->parameters, "name");
    bool holds = false;
    hotpatch_error *error = name ? hotpatch_view_holds(view, name, &holds) : NULL;
    if (error) {
        json_t *finding = exposure_choose(pid, view, "its records cannot be read");
        json_object_set_new(finding, "skip", proto_string(hotpatch_error_message(error)));
        hotpatch_error_free(error);
        return finding;
    }
    if (holds || lists_patch(pid, request->options.owner, name))
        return exposure_choose(pid, view, name ? "it holds the patch" : "it holds a patch");
    return exposure_pass_over(pid, view, name ? "it lacks the patch" : "it holds no patch");
}

static json_t *look_inside(const selection *self, hotpatch_view *view, pid_t pid) {
    if (!self->pin)
        return look_for_patch(self->request, view, pid);
    return exposure_standing(view, self->pin) == HOTPATCH_UNRELATED
               ? exposure_pass_over(pid, view, EXPOSURE_OTHER_BUILD)
               : exposure_choose(pid, view, EXPOSURE_SAME_BUILD);
}

const char *selectors_mismatch(const call *request, pid_t pid) {
    const char *exe = call_string(request->parameters, "exe");
    if (!groups_contain(request->parameters, pid))
        return call_string(request->parameters, "unit") ? "it is not in the unit"
                                                        : "it is not among those selected";
    if (exe && !hp_runs_executable(pid, exe))
        return request->options.owner ? SELECTORS_NOT_YOURS : "it does not run that program";
    return NULL;
}

static json_t *look(void *context, pid_t pid) {
    const selection *self = context;
    const hotpatch_owner *owner = self->request->options.owner;
    const char *mismatch = selectors_mismatch(self->request, pid);
    if (mismatch)
        return exposure_pass_over(pid, NULL, mismatch);
    hotpatch_view *view = NULL;
    hotpatch_error *error = hotpatch_view_open(pid, owner, &view);
    json_t *finding = NULL;
    /* A process that cannot be opened still gets a row, unless its match is a secret. */
    if ((self->group || self->pids) && (view || error))
        finding = exposure_choose(pid, view, self->pids ? "it is listed" : self->membership);
    else if (self->exe && (view || (error && !owner)))
        finding = exposure_choose(pid, view, "it runs that program");
    else if (view)
        finding = look_inside(self, view, pid);
    else if (owner)
        exposure_pass_over(pid, NULL, SELECTORS_NOT_YOURS);
    else
        exposure_pass_over(pid, NULL, error ? hotpatch_error_message(error) : EXPOSURE_NO_VIEW);
    hotpatch_error_free(error);
    hotpatch_view_free(view);
    return exclusions_mark(self->exclusions, pid, finding);
}

static bool maps_any_module(const json_t *pin, pid_t pid) {
    for (size_t i = 0; exposure_module(pin, i); i++)
        if (hp_maps_file_named(pid, call_string(exposure_module(pin, i), "module")))
            return true;
    return false;
}

static bool is_suspended(const selection *self, pid_t pid) {
    store patches;
    json_t *failure = store_open(self->request->store, &patches);
    bool is_covered = !failure && suspensions_cover(&patches, self->pin, pid);
    if (patches.directory >= 0)
        close(patches.directory);
    json_decref(failure);
    return is_covered;
}

static json_t *work(void *context, pid_t pid) {
    selection *self = context;
    self->request->pid = pid;
    if (self->pin && call_flag(self->request->parameters, "all") && is_suspended(self, pid))
        return proto_error(EXIT_REFUSED, SUSPENDED);
    if (self->pin) {
        exposure found;
        json_t *failure = exposure_await(pid, self->pin, &self->request->options, &found);
        hotpatch_view_free(found.view);
        if (failure)
            return failure;
        /* A group has helper programs too, and those are skipped. A process with another build of
         * the module goes on to the library, which refuses it. */
        if (found.standing == HOTPATCH_UNRELATED && !self->exe && !self->pids &&
            !maps_any_module(self->pin, pid))
            return batch_skip(UNRELATED);
    }
    return self->method->answer(self->request);
}

/* This also refuses a malformed patch once, and not for each target. */
static json_t *find_pin(selection *self) {
    const call *request = self->request;
    const hotpatch_patch *contents = NULL;
    size_t size = 0;
    void *patch = proto_decode_bytes(call_string(request->parameters, "patch"), &size);
    if (!patch)
        return call_invalid_parameter("patch");
    hotpatch_error *error = hotpatch_inspect(
        request->handle, call_string(request->parameters, "name"), patch, size, &contents);
    error = error ? error : hp_check_architecture(patch, size);
    if (!error && contents->build_id)
        self->pin = encode_patch(contents);
    free(patch);
    return error ? outcome_of_failure(request, error) : NULL;
}

/* Only Java edits can be packed without a process. That refuses malformed ones once, too. */
static json_t *choose_jvms(selection *self) {
    const call *request = self->request;
    void *patch = NULL;
    size_t size = 0;
    hotpatch_error *error =
        edits_pack(request, strcmp(request->method, "Set") == 0 ? EDITS_SET : EDITS_REDIRECT, 0,
                   &patch, &size);
    free(patch);
    if (error)
        return outcome_of_failure(request, error);
    self->pin = json_pack("{s:s,s:s,s:s}", "module", HOTPATCH_JAVA_BUILD, "buildId",
                          HOTPATCH_JAVA_BUILD, "hash", "");
    return NULL;
}

static json_t *prepare(selection *self) {
    if (self->exe && *self->exe != '/')
        return call_invalid_parameter("exe");
    bool is_all = call_flag(self->request->parameters, "all");
    json_t *failure = self->method->all == CALL_ALL_WITH_BUILD ? find_pin(self) : NULL;
    if (self->method->all == CALL_ALL_JVMS && is_all)
        failure = choose_jvms(self);
    if (failure || !is_all || self->method->all == CALL_ALL_WITH_PATCH)
        return failure;
    if (self->pin)
        return exclusions_read(&self->exclusions);
    return call_error(EXIT_REFUSED,
                      "--all means every process that runs the build which a patch is pinned to, "
                      "and this is pinned to none; name the processes with --unit or --exe, or "
                      "make a patch with hotpatch-build");
}

static bool has_outcome(const json_t *result, const char *outcome) {
    return strcmp(call_string(result, "outcome"), outcome) == 0;
}

/* To find no target is a failure, except when `all` stands for the processes that hold a patch. */
static json_t *fail_if_none(const selection *self, const json_t *results) {
    bool is_all = call_flag(self->request->parameters, "all");
    bool has_excluded = false;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        if (!has_outcome(result, "skipped"))
            return NULL;
        has_excluded = has_excluded || strcmp(call_string(result, "message"), EXCLUDED) == 0;
    }
    if (has_excluded)
        return call_error(EXIT_REFUSED, "each process that it is for is excluded; name them in "
                                        "another way to patch them all the same");
    if (exposure_is_for_jvms(self->pin) && is_all)
        return call_error(EXIT_FAILED, "no process that you may see is a JVM that it is for");
    if (self->pin && (json_array_size(results) || is_all))
        return call_error(self->group ? EXIT_REFUSED : EXIT_FAILED,
                          "no process %s%s runs %s with build ID %s",
                          self->group ? "of " : "that you may see", self->group ? self->group : "",
                          call_string(self->pin, "module"), call_string(self->pin, "buildId"));
    if (self->group)
        return call_error(EXIT_FAILED, "no process runs in %s", self->group);
    return self->exe ? call_error(EXIT_FAILED, "no process that you may see runs %s", self->exe)
                     : NULL;
}

/* A process that is named by its ID is never skipped in silence. Takes the results. */
static json_t *account_for_listed(const json_t *pids, json_t *results) {
    HP_SCRATCH(scratch);
    json_t *rows = json_object();
    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *row = json_array_get(results, i);
        if (!has_outcome(row, "skipped"))
            json_object_set(rows, hp_format(&scratch, "%d", call_pid(row)), row);
    }
    for (size_t i = 0; i < json_array_size(pids); i++) {
        json_int_t pid = json_integer_value(json_array_get(pids, i));
        const char *key = hp_format(&scratch, "%lld", pid);
        json_t *row = json_object_get(rows, key);
        if (!row)
            json_array_append_new(all, json_pack("{s:I,s:s,s:s,s:s,s:s}", "pid", pid, "command", "",
                                                 "outcome", "failed", "error",
                                                 proto_error_name(EXIT_FAILED), "message",
                                                 "no such process, or none that can be patched"));
        else if (!json_is_null(row))
            json_array_append(all, row);
        json_object_set_new(rows, key, json_null());
    }
    json_decref(rows);
    json_decref(results);
    return all;
}

/* Only a process that has the patch can tell which modules it is for. */
static const json_t *find_verified_patches(const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *row = json_array_get(results, i);
        const json_t *patches =
            json_object_get(json_array_get(json_object_get(row, "processes"), 0), "patches");
        if (json_object_get(row, "exposed") && call_string(json_array_get(patches, 0), "module"))
            return patches;
    }
    return NULL;
}

/* `verify` must not count a group's helper programs as exposed, since `apply` skips them. */
static void skip_unrelated(json_t *results) {
    const json_t *patches = find_verified_patches(results);
    for (size_t i = 0; patches && i < json_array_size(results); i++) {
        json_t *row = json_array_get(results, i);
        bool is_related =
            !call_number(row, "exposed") || exposure_is_for_jvms(json_array_get(patches, 0));
        for (size_t j = 0; !is_related && j < json_array_size(patches); j++)
            is_related = maps_any_module(json_array_get(patches, j), call_pid(row));
        if (!is_related)
            json_object_update_new(row, json_pack("{s:s,s:s,s:i}", "outcome", "skipped", "message",
                                                  UNRELATED, "exposed", 0));
    }
}

json_t *selectors_answer(const call_method *method, call *request) {
    HP_SCRATCH(scratch);
    selection self = {.method = method,
                      .request = request,
                      .group = groups_describe(&scratch, request->parameters),
                      .exe = call_string(request->parameters, "exe"),
                      .pids = selectors_listed(request->parameters)};
    self.membership = self.group ? hp_format(&scratch, "it is in %s", self.group) : NULL;
    json_t *reply = prepare(&self);
    if (reply) {
        json_decref(self.pin);
        return reply;
    }
    batch_job job = {.look = look,
                     .work = work,
                     .context = &self,
                     .follows_forks = method->effect != CALL_READS};
    json_t *results = batch_run(request, &job, self.pids);
    if (results && self.pids)
        results = account_for_listed(self.pids, results);
    if (self.group && !self.exe && !self.pids)
        skip_unrelated(results);
    reply = results ? fail_if_none(&self, results) : NULL;
    if (reply)
        json_object_set_new(json_object_get(reply, "parameters"), "results", results);
    else
        reply = batch_reply(results);
    if (method->reports_missing_debug_info)
        batch_merge(reply, "missingDebugInfo");
    if (method->merged_list && (method->merges_after_error || !json_object_get(reply, "error")))
        batch_merge(reply, method->merged_list);
    json_decref(self.pin);
    json_decref(self.exclusions);
    return reply;
}
