#include "daemon/targets.h"

#include "daemon/crowd.h"
#include "daemon/exposure.h"
#include "daemon/procfs.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <systemd/sd-login.h>

typedef struct {
    const call_method *method;
    call *request;
    const char *unit, *exe;
    json_t *pin; /* for a patch that is pinned: as from encode_patch */
} selection;

int targets_count_ways(const json_t *parameters) {
    return (call_pid(parameters) != 0) + (call_string(parameters, "unit") != NULL) +
           (call_string(parameters, "exe") != NULL) + call_flag(parameters, "all");
}

/* This sees Java patches too. A process that is busy or damaged has patches, of unknown names. */
static bool lists_patch(pid_t pid, const hotpatch_owner *owner, const char *name) {
    const uint64_t turn_ns = 200000000;
    hotpatch_options options = {sizeof options, turn_ns, .dry_run = true, .owner = owner};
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

/* As for systemctl, a name without a type is a service's. */
static bool is_in_unit(pid_t pid, const char *wanted) {
    int (*const getters[])(pid_t, char **) = {sd_pid_get_unit, sd_pid_get_user_unit,
                                              sd_pid_get_slice};
    size_t length = strlen(wanted);
    for (size_t i = 0; i < sizeof getters / sizeof *getters; i++) {
        char *unit = NULL;
        bool matches = getters[i](pid, &unit) >= 0 && strncmp(unit, wanted, length) == 0 &&
                       (!unit[length] || strcmp(unit + length, ".service") == 0);
        free(unit);
        if (matches)
            return true;
    }
    return false;
}

/* An upgrade replaces the file under a process. In a container the same path is another file. */
static bool runs_file(pid_t pid, const char *path) {
    char found[PATH_MAX];
    size_t length = strlen(path);
    bool is_replaced = procfs_program_path(pid, found) && strncmp(found, path, length) == 0 &&
                       strcmp(found + length, " (deleted)") == 0;
    return is_replaced ? procfs_is_same_file(pid, "root", path, path) ||
                             procfs_is_same_file(pid, "root", "", "/")
                       : procfs_is_same_file(pid, "exe", "", path);
}

static bool runs_pinned_build(const selection *self, hotpatch_view *view) {
    hotpatch_standing standing = HOTPATCH_UNPATCHED;
    hotpatch_error_free(hotpatch_view_standing(view, call_string(self->pin, "buildId"),
                                               call_string(self->pin, "hash"), &standing));
    return standing != HOTPATCH_UNRELATED;
}

static json_t *look_for_patch(const call *request, hotpatch_view *view, pid_t pid) {
    const char *name = call_string(request->parameters, "name");
    bool holds = false;
    hotpatch_error *error = name ? hotpatch_view_holds(view, name, &holds) : NULL;
    json_t *finding = error || holds || lists_patch(pid, request->options.owner, name)
                          ? exposure_finding(view)
                          : NULL;
    if (error)
        json_object_set_new(finding, "skip", proto_string(hotpatch_error_message(error)));
    hotpatch_error_free(error);
    return finding;
}

static json_t *look(void *context, pid_t pid) {
    const selection *self = context;
    const call *request = self->request;
    const hotpatch_owner *owner = request->options.owner;
    if ((self->unit && !is_in_unit(pid, self->unit)) ||
        (self->exe && !runs_file(procfs_live_thread(pid), self->exe)))
        return NULL;
    hotpatch_view *view = NULL;
    hotpatch_error *error = hotpatch_view_open(pid, owner, &view);
    /* A unit's members are no secret, and one that is left out must show. */
    bool is_target = view || (error && (self->unit || (self->exe && !owner)));
    json_t *finding = NULL;
    if (!view || self->unit || self->exe)
        finding = is_target ? exposure_finding(view) : NULL;
    else if (self->pin)
        finding = runs_pinned_build(self, view) ? exposure_finding(view) : NULL;
    else
        finding = look_for_patch(request, view, pid);
    hotpatch_error_free(error);
    hotpatch_view_free(view);
    return finding;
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
        /* A unit has helpers too. Another build of the module is refused, by the engine. */
        if (found.standing == HOTPATCH_UNRELATED && !self->exe &&
            !exposure_maps_name(pid, call_string(self->pin, "module")))
            return crowd_skip("it does not run the module that the patch is for");
    }
    return self->method->answer(self->request);
}

/* A malformed patch is refused once, not for each target. */
static json_t *inspect_patch(selection *self) {
    json_t *reply = call_find_method(PROTO_INTERFACE ".Inspect")->answer(self->request);
    json_t *patch = json_object_get(json_object_get(reply, "parameters"), "patch");
    if (json_object_get(reply, "error"))
        return reply;
    self->pin = call_string(patch, "buildId") ? json_incref(patch) : NULL;
    json_decref(reply);
    return NULL;
}

static json_t *check(selection *self) {
    const json_t *parameters = self->request->parameters;
    const char *method = self->request->method;
    json_t *failure = strcmp(method, "Apply") == 0 ? inspect_patch(self) : NULL;
    if (failure)
        return failure;
    if (self->exe && *self->exe != '/')
        return call_service_error("InvalidParameter", "parameter", "exe");
    if (strcmp(method, "Revert") == 0 &&
        call_flag(parameters, "allPatches") == (call_string(parameters, "name") != NULL))
        return call_service_error("InvalidParameter", "parameter", "name");
    if (self->unit || self->exe || self->pin || strcmp(method, "Revert") == 0 ||
        strcmp(method, "List") == 0 || strcmp(method, "Verify") == 0)
        return NULL;
    return call_error(EXIT_REFUSED,
                      "--all means every process that runs the build which a patch is pinned to, "
                      "and this is pinned to none; name the processes with --unit or --exe, or "
                      "make a patch with hotpatch-build");
}

/* Finding nothing is a failure, unless "all that hold a patch" were asked for. */
static json_t *nothing_done(const selection *self, const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++)
        if (strcmp(call_string(json_array_get(results, i), "outcome"), "skipped") != 0)
            return NULL;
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

json_t *targets_answer(const call_method *method, call *request) {
    selection self = {method, request, call_string(request->parameters, "unit"),
                      call_string(request->parameters, "exe"), NULL};
    bool changes = strstr(method->parameters, "name:") != NULL;
    json_t *reply = check(&self);
    if (reply)
        return reply;
    json_t *results =
        crowd_run(request, &(crowd_job){look, work, NULL, &self, .follows_forks = changes}, NULL);
    reply = results ? nothing_done(&self, results) : NULL;
    if (reply)
        json_object_set_new(json_object_get(reply, "parameters"), "results", results);
    else
        reply = crowd_reply(results);
    if (changes || strcmp(request->method, "Sites") == 0)
        crowd_gather(reply, "missingDebugInfo");
    if (strcmp(request->method, "List") == 0 || strcmp(request->method, "Verify") == 0)
        crowd_gather(reply, "processes");
    else if (!changes && !json_object_get(reply, "error"))
        crowd_gather(reply, strcmp(request->method, "Sites") == 0 ? "sites" : "symbols");
    json_decref(self.pin);
    return reply;
}
