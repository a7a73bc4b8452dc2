/* Upgrade: finds the replaced modules, makes each patch once, and applies them.
 *
 * Patches are kept by the identity of the files that they were made from. Each process's worker
 * opens and checks those files for itself, so it never gets a patch from files that it may not
 * trust, whatever build IDs they claim. */
#include "daemon/upgrade/upgrade.h"

#include "daemon/encode.h"
#include "daemon/fleet/batch.h"
#include "daemon/fleet/exclusions.h"
#include "daemon/fleet/selectors.h"
#include "daemon/log.h"
#include "daemon/outcome.h"
#include "daemon/upgrade/comparison.h"
#include "daemon/upgrade/inputs.h"
#include "patch/request/relation.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_WARNINGS = 12 /* in a message */
};

typedef struct {
    call *request;
    json_t *patches;  /* the reply of each comparison, by the key of its inputs */
    json_t *findings; /* of the first search */
    pid_t service;    /* the daemon, or 0 if it is private */
    json_t *exclusions;
} upgrade;

/* After a downgrade the file on disk is again the build that is mapped. */
static bool is_back_at_start(const replaced_module *module) {
    return (module->earlier || module->by_hand) &&
           strcmp(module->build_id, module->new_build_id) == 0;
}

static bool is_upgraded(const replaced_module *module) {
    return strcmp(module->state, SURVEY_UPGRADED) == 0;
}

static json_t *list_comparisons(void *context, const survey *found) {
    const upgrade *self = context;
    json_t *wanted = json_object();
    bool is_spared = found->process->pid == self->service ||
                     exclusions_match(self->exclusions, found->process->pid);
    HP_EACH (module, &found->modules) {
        comparer_inputs inputs;
        if (!is_spared && !is_upgraded(module) && !is_back_at_start(module) &&
            hp_succeeded(inputs_open(self->request, found, module, &inputs)))
            json_object_set_new(wanted, inputs.key, proto_string(module->path));
    }
    return json_pack("{s:s,s:o}", "command", "", "comparisons", wanted);
}

static void compare_all(const upgrade *self) {
    const call *request = self->request;
    json_t *all = json_object();
    const char *key = NULL;
    json_t *path = NULL;
    for (size_t i = 0; i < json_array_size(self->findings); i++)
        json_object_update(all, json_object_get(json_array_get(self->findings, i), "comparisons"));
    for (size_t i = 0; i < json_array_size(self->findings); i++) {
        const json_t *finding = json_array_get(self->findings, i);
        json_object_foreach (json_object_get(finding, "comparisons"), key, path) {
            if (json_object_get(self->patches, key) || call_is_cancelled(request))
                continue;
            request->announce(
                request->options.context,
                json_sprintf("comparing the two builds of %s (%zu of %zu)", json_string_value(path),
                             json_object_size(self->patches) + 1, json_object_size(all)));
            json_object_set_new(self->patches, key,
                                comparison_run(request, call_pid(finding), key));
        }
    }
    json_decref(all);
}

static json_t *refuse_warnings(const json_t *warnings) {
    HP_SCRATCH(scratch);
    const char *text = "";
    for (size_t i = 0; i < json_array_size(warnings) && i < MAX_WARNINGS; i++) {
        const char *warning = json_string_value(json_array_get(warnings, i));
        text = hp_format(&scratch, "%swarning: %s\n", text, warning ? warning : "");
    }
    if (json_array_size(warnings) > MAX_WARNINGS)
        text = hp_format(&scratch, "%sand %zu more, which --json shows\n", text,
                         json_array_size(warnings) - MAX_WARNINGS);
    return proto_error(EXIT_REFUSED,
                       hp_format(&scratch,
                                 "%sRead the update's changelog. If that cannot happen "
                                 "here, accept it with --allow-warnings.",
                                 text));
}

/* One module of one process, and the files that its patch comes from. */
typedef struct {
    const call *request;
    const survey *found;
    const replaced_module *module;
    comparer_inputs inputs;
} module_job;

/* The library would name only a symbol that it cannot find. */
static json_t *explain_new_libraries(const module_job *job, json_t *reply) {
    if (!call_message(reply) || proto_exit_code(call_string(reply, "error")) != EXIT_REFUSED)
        return reply;
    HP_EACH (needed, &job->inputs.new->needed) {
        if (survey_has_module(job->found, basename(*needed), job->module->build_id))
            continue;
        const char *message = call_message(reply);
        json_t *better = proto_error(
            EXIT_REFUSED, hp_format(job->found->arena,
                                    "the new file needs %s, which the process has not loaded\n%s",
                                    *needed, message));
        json_decref(reply);
        return better;
    }
    return reply;
}

/* Also notes what the patch would achieve, which stands as the result of a dry run. */
static hp_error *inspect(const module_job *job, const void *bytes, size_t size, json_t *fields) {
    const call *request = job->request;
    const replaced_module *module = job->module;
    const hotpatch_patch *patch = NULL;
    HP_TRY(hotpatch_inspect(request->handle, NULL, bytes, size, &patch));
    if (module->earlier && hp_relate(patch, module->earlier) != HP_SUPERSEDES)
        return hp_refuse("the safe part of this update lacks a fix that the process has from an "
                         "earlier one");
    if (!request->options.dry_run)
        return NULL;
    json_object_del(fields, "message");
    json_object_update_new(
        fields, json_pack("{s:s,s:o,s:o}", "state",
                          patch->open_fixes ? SURVEY_PARTLY_UPGRADED : SURVEY_UPGRADED, "patch",
                          proto_string(patch->name), "openFixes", encode_texts(patch->open_fixes)));
    return NULL;
}

static json_t *apply(const module_job *job, const json_t *made, json_t *fields) {
    const call *request = job->request;
    json_t *warnings = json_object_get(made, "warnings");
    json_t *expected = json_copy(fields);
    size_t size = 0;
    void *patch = proto_decode_bytes(call_string(made, "patch"), &size);
    hp_error *error = patch ? inspect(job, patch, size, expected) : hp_out_of_memory();
    json_t *reply = NULL;
    if (error)
        reply = call_library_error(error);
    else if (json_array_size(warnings) && !call_flag(request->parameters, "allowWarnings"))
        reply = refuse_warnings(warnings);
    else
        reply = explain_new_libraries(
            job, outcome_of_change(
                     request, hotpatch_apply(request->handle, request->pid, NULL, patch, size)));
    if (!json_object_get(reply, "error")) {
        json_object_clear(fields);
        json_object_update(fields, expected);
    }
    if (json_array_size(warnings))
        json_object_set(fields, "warnings", warnings);
    json_decref(expected);
    free(patch);
    return reply;
}

/* Returns the reply that Apply or Revert would give. */
static json_t *change(const upgrade *self, const survey *found, const replaced_module *module,
                      json_t *fields) {
    const call *request = self->request;
    module_job job = {request, found, .module = module};
    if (is_upgraded(module))
        return json_pack("{s:{}}", "parameters");
    /* The file may only have been reinstalled, and the patch be meant to stay. */
    if (is_back_at_start(module) && !module->earlier)
        return proto_error(EXIT_REFUSED, module->remark);
    if (is_back_at_start(module))
        return outcome_of_change(
            request, hotpatch_revert(request->handle, request->pid, module->earlier->name));
    hp_error *error = inputs_open(request, found, module, &job.inputs);
    if (error)
        return call_library_error(error);
    json_t *made = json_object_get(self->patches, job.inputs.key);
    if (!made)
        return call_error(EXIT_BUSY, "its files have changed meanwhile; upgrade it again");
    if (!json_object_get(made, "error"))
        return apply(&job, json_object_get(made, "parameters"), fields);
    if (job.inputs.missing.count)
        json_object_set_new(fields, "missingDebugInfo", inputs_encode_missing(&job.inputs));
    return json_incref(made);
}

/* What counts is the state that the process is found in afterwards, not what was asked for. */
static hp_error *confirm(const call *request, const replaced_module *before, json_t *fields) {
    SURVEY(found);
    if (!request->options.dry_run)
        HP_TRY(survey_take(request, request->pid, &found));
    HP_EACH (module, &found.modules) {
        if (module->mapping->range.start != before->mapping->range.start)
            continue;
        json_object_del(fields, "openFixes");
        json_object_del(fields, "message");
        json_object_update_new(fields, survey_encode_module(module));
        return strcmp(module->state, SURVEY_STALE) != 0
                   ? NULL
                   : hp_refuse("%s", module->remark ? module->remark
                                                    : "its patches do not match the file on disk");
    }
    if (is_back_at_start(before)) {
        json_object_del(fields, "patch");
        json_object_del(fields, "message");
        json_object_set_new(fields, "state", json_string(SURVEY_UPGRADED));
        return NULL;
    }
    return request->options.dry_run ? NULL
                                    : hp_fail(HOTPATCH_BUSY, "its files have changed meanwhile");
}

/* Adds the module's outcome to `process`, and returns its exit code. */
static int upgrade_module(const upgrade *self, const survey *found, const replaced_module *module,
                          json_t *process) {
    json_t *fields = survey_encode_module(module);
    json_t *reply = change(self, found, module, fields);
    hp_error *error = call_message(reply) ? NULL : confirm(self->request, module, fields);
    if (error) {
        json_decref(reply);
        reply = call_library_error(error);
    }
    const json_t *details = json_object_get(reply, "parameters");
    const json_t *notices = json_object_get(details, "notices");
    int code = call_message(reply) ? proto_exit_code(call_string(reply, "error")) : EXIT_DONE;
    bool is_changed = call_flag(json_object_get(details, "change"), "changed");
    json_object_update_new(fields, json_pack("{s:s,s:O*}", "outcome",
                                             code         ? log_result_name(code)
                                             : is_changed ? "done"
                                                          : "unchanged",
                                             "message", json_object_get(details, "message")));
    for (size_t i = 0; i < json_array_size(notices); i++)
        call_add_notice(process, json_incref(json_array_get(notices, i)));
    json_array_append_new(json_object_get(json_object_get(process, "parameters"), "modules"),
                          fields);
    json_decref(reply);
    return code;
}

/* The descriptors of the call are for comparisons, and the library would refuse most of them. */
static hp_error *renew_handle(call *request) {
    hotpatch_options options = request->options;
    options.debug_file_count = 0;
    call_drop_handle(request);
    return hotpatch_new(&options, &request->handle);
}

static json_t *work(void *context, pid_t pid) {
    const upgrade *self = context;
    SURVEY(found);
    self->request->pid = pid;
    hp_error *error = renew_handle(self->request);
    error = error ? error : survey_take(self->request, pid, &found);
    if (error || !found.modules.count)
        return error ? call_library_error(error) : NULL;
    json_t *details = survey_encode_process(&found);
    json_t *reply = json_pack("{s:o}", "parameters", details);
    int worst = EXIT_DONE;
    json_object_set_new(details, "modules", json_array());
    for (size_t i = 0; i < found.modules.count; i++) {
        int code = upgrade_module(self, &found, &found.modules.items[i], reply);
        if (code <= worst)
            continue;
        worst = code;
        json_object_set_new(reply, "error", json_string(proto_error_name(code)));
        json_object_set(
            details, "message",
            json_object_get(json_array_get(json_object_get(details, "modules"), i), "message"));
    }
    return reply;
}

/* A process that cannot be examined is a target too, so that its worker says why. */
static json_t *look(void *context, pid_t pid) {
    const upgrade *self = context;
    SURVEY(found);
    if (selectors_mismatch(self->request, pid))
        return NULL;
    hp_error *error = survey_take(self->request, pid, &found);
    bool is_target = error ? error->code != HOTPATCH_DENIED : found.modules.count > 0;
    hp_ignore(error);
    if (!is_target)
        return NULL;
    const char *command = found.view ? hotpatch_view_command(found.view) : "";
    return exclusions_mark(self->exclusions, pid,
                           json_pack("{s:o}", "command", proto_string(command)));
}

static json_t *apply_all(upgrade *self, const json_t *notices) {
    call *request = self->request;
    json_t *pids = selectors_named(request);
    batch_job job = {look, work, .context = self, .follows_forks = true};
    json_t *reply = batch_reply(batch_run(request, &job, pids));
    json_decref(pids);
    json_object_set_new(json_object_get(reply, "parameters"), "dryRun",
                        json_boolean(request->options.dry_run));
    for (size_t i = 0; i < json_array_size(notices); i++)
        call_add_notice(reply, json_incref(json_array_get(notices, i)));
    for (size_t i = 0; i < json_array_size(self->findings); i++)
        if (call_pid(json_array_get(self->findings, i)) == self->service)
            call_add_notice(
                reply, json_string("hotpatchd is stale too; restart it, which no patch minds"));
    return reply;
}

json_t *upgrade_answer(call *request) {
    upgrade self = {request, json_object(), .service = request->is_private ? 0 : getppid()};
    json_t *searched = NULL;
    json_t *reply =
        call_flag(request->parameters, "all") ? exclusions_read(&self.exclusions) : NULL;
    reply = reply ? reply : survey_search(request, list_comparisons, &self, &searched);
    const json_t *result = json_object_get(searched, "parameters");
    if (!reply) {
        self.findings = json_object_get(result, "processes");
        compare_all(&self);
        reply = call_is_cancelled(request)
                    ? call_error(EXIT_FAILED, "cancelled; no process has been changed")
                    : apply_all(&self, json_object_get(result, "notices"));
    }
    json_decref(searched);
    json_decref(self.patches);
    json_decref(self.exclusions);
    return reply;
}
