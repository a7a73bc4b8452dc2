#include "daemon/fleet/selectors.h"

#include "base/clock.h"
#include "daemon/edits.h"
#include "daemon/encode.h"
#include "daemon/fleet/batch.h"
#include "daemon/fleet/exposure.h"
#include "daemon/outcome.h"
#include "process/host.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <systemd/sd-login.h>

typedef struct {
    const call_method *method;
    call *request;
    const char *unit, *exe; /* both NULL for `all` */
    json_t *pin;            /* the call's patch as from encode_patch, if it is pinned to a build */
} selection;

int selectors_count(const json_t *parameters) {
    return (call_pid(parameters) != 0) + (call_string(parameters, "unit") != NULL) +
           (call_string(parameters, "exe") != NULL) + call_flag(parameters, "all");
}

/* A cgroup's path begins with the slices that enclose it, outermost first. The root slice, which
 * encloses everything, is not spelled out. */
static bool is_in_slice(pid_t pid, const char *wanted) {
    char *path = NULL;
    if (sd_pid_get_cgroup(pid, &path) < 0)
        return false;
    bool is_inside = strcmp(wanted, "-.slice") == 0;
    char *rest = path + (*path == '/');
    for (const char *name = NULL; !is_inside && (name = strsep(&rest, "/"));) {
        const char *type = strrchr(name, '.');
        if (!type || strcmp(type, ".slice") != 0)
            break;
        /* systemd puts "_" before a name that could clash with one of the kernel's files. */
        is_inside = strcmp(name + (*name == '_'), wanted) == 0;
    }
    free(path);
    return is_inside;
}

/* As for systemctl, a name without a type means a service. */
static bool is_in_unit(pid_t pid, const char *wanted) {
    int (*const getters[])(pid_t, char **) = {sd_pid_get_unit, sd_pid_get_user_unit};
    size_t length = strlen(wanted);
    for (size_t i = 0; i < HP_COUNT(getters); i++) {
        char *unit = NULL;
        bool matches = getters[i](pid, &unit) >= 0 && strncmp(unit, wanted, length) == 0 &&
                       (!unit[length] || strcmp(unit + length, ".service") == 0);
        free(unit);
        if (matches)
            return true;
    }
    return is_in_slice(pid, wanted);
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
    const char *unit = call_string(request->parameters, "unit");
    const char *exe = call_string(request->parameters, "exe");
    if (unit && !is_in_unit(pid, unit))
        return "it is not in the unit";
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
    if (self->unit && (view || error))
        finding = exposure_choose(pid, view, "it is in the unit");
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
    return finding;
}

static bool maps_any_module(const json_t *pin, pid_t pid) {
    for (size_t i = 0; exposure_module(pin, i); i++)
        if (hp_maps_file_named(pid, call_string(exposure_module(pin, i), "module")))
            return true;
    return false;
}

static json_t *work(void *context, pid_t pid) {
    selection *self = context;
    self->request->pid = pid;
    if (self->pin) {
        exposure found;
        json_t *failure = exposure_await(pid, self->pin, &self->request->options, &found);
        hotpatch_view_free(found.view);
        if (failure)
            return failure;
        /* A unit has helper programs too, and those are skipped. A process with another build of
         * the module goes on to the library, which refuses it. */
        if (found.standing == HOTPATCH_UNRELATED && !self->exe && !maps_any_module(self->pin, pid))
            return batch_skip("it does not run the module that the patch is for");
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
    json_t *failure = self->method->all == CALL_ALL_WITH_BUILD ? find_pin(self) : NULL;
    if (self->method->all == CALL_ALL_JVMS && call_flag(self->request->parameters, "all"))
        failure = choose_jvms(self);
    if (failure || self->unit || self->exe || self->pin || self->method->all == CALL_ALL_WITH_PATCH)
        return failure;
    return call_error(EXIT_REFUSED,
                      "--all means every process that runs the build which a patch is pinned to, "
                      "and this is pinned to none; name the processes with --unit or --exe, or "
                      "make a patch with hotpatch-build");
}

/* To find no target is a failure, except when `all` stands for the processes that hold a patch. */
static json_t *fail_if_none(const selection *self, const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++)
        if (strcmp(call_string(json_array_get(results, i), "outcome"), "skipped") != 0)
            return NULL;
    if (exposure_is_for_jvms(self->pin) && !self->unit && !self->exe)
        return call_error(EXIT_FAILED, "no process that you may see is a JVM that it is for");
    if (self->pin && (json_array_size(results) || (!self->unit && !self->exe)))
        return call_error(self->unit ? EXIT_REFUSED : EXIT_FAILED,
                          "no process %s%s runs %s with build ID %s",
                          self->unit ? "of " : "that you may see", self->unit ? self->unit : "",
                          call_string(self->pin, "module"), call_string(self->pin, "buildId"));
    if (self->unit)
        return call_error(EXIT_FAILED, "no process runs in the unit %s", self->unit);
    return self->exe ? call_error(EXIT_FAILED, "no process that you may see runs %s", self->exe)
                     : NULL;
}

json_t *selectors_answer(const call_method *method, call *request) {
    selection self = {.method = method,
                      .request = request,
                      .unit = call_string(request->parameters, "unit"),
                      .exe = call_string(request->parameters, "exe")};
    json_t *reply = prepare(&self);
    if (reply)
        return reply;
    batch_job job = {.look = look,
                     .work = work,
                     .context = &self,
                     .follows_forks = method->effect != CALL_READS};
    json_t *results = batch_run(request, &job, NULL);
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
    return reply;
}
