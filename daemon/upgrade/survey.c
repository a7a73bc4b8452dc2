#include "daemon/upgrade/survey.h"

#include "daemon/encode.h"
#include "daemon/fleet/exposure.h"
#include "daemon/fleet/groups.h"
#include "daemon/fleet/search.h"
#include "daemon/fleet/selectors.h"
#include "daemon/verbose.h"
#include "elf/image.h"
#include "patch/request/relation.h"
#include "process/host.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <systemd/sd-login.h>

#define DELETED " (deleted)"

int survey_open_near(const survey *self, const replaced_module *module, const char *path) {
    return hp_open_as_shown(self->process, hp_format(self->arena, "%s%s", module->root, path));
}

bool survey_has_module(const survey *self, const char *name, const char *except) {
    HP_EACH (loaded, hp_view_modules(self->view)) {
        const char *soname = hp_loaded_soname(self->process, loaded);
        const char *file = basename(hp_mapping_at(self->process, loaded->range.start)->path);
        if (strcmp(loaded->build_id, except) != 0 &&
            ((soname && strcmp(soname, name) == 0) || strcmp(file, name) == 0 ||
             strcmp(file, hp_format(self->arena, "%s" DELETED, name)) == 0))
            return true;
    }
    return false;
}

static const char *build_id_of(hp_arena *arena, int fd) {
    HP_SCRATCH(scratch);
    hp_image *image = NULL;
    return hp_succeeded(hp_image_open(&scratch, fd, &image))
               ? hp_format(arena, "%s", image->build_id)
               : "";
}

/* A library's file name holds its whole version, so the next one may be found only by its soname.
 */
static void open_new_file(const survey *self, const hp_loaded *loaded, replaced_module *module) {
    const char *path = module->path;
    module->new_path = path;
    module->new_file = hp_open_as_shown(self->process, path);
    const char *soname = module->new_file < 0 ? hp_loaded_soname(self->process, loaded) : NULL;
    if (!soname || strchr(soname, '/'))
        return;
    module->new_path = hp_format(self->arena, "%.*s%s", (int)(basename(path) - path), path, soname);
    module->new_file = hp_open_as_shown(self->process, module->new_path);
}

static hp_error *read_state(const survey *self, replaced_module *module) {
    const hotpatch_patch *patch = NULL;
    hotpatch_standing standing = HOTPATCH_UNPATCHED;
    module->state = SURVEY_STALE;
    HP_TRY(hp_view_patches(self->view, module->build_id, &patch));
    for (; patch; patch = patch->next) {
        if (hp_marks_lead_to(patch->marks, module->new_build_id) &&
            (!module->patch || module->patch->open_fixes))
            module->patch = patch;
        if (hp_is_upgrade(patch))
            module->earlier = patch;
        else if (hp_is_update(patch))
            module->by_hand = patch;
    }
    if (!module->patch) {
        module->remark = module->earlier ? "its patch is from an earlier update" : NULL;
        return NULL;
    }
    HP_TRY(hotpatch_view_standing(self->view, module->build_id, module->patch->hash, &standing));
    if (standing == HOTPATCH_PATCHED)
        module->state = module->patch->open_fixes ? SURVEY_PARTLY_UPGRADED : SURVEY_UPGRADED;
    else
        module->remark = "its patch is not wholly in force; `hotpatchctl verify` says why";
    return NULL;
}

/* Another file at the path proves nothing by itself, since the process's mounts may have changed.
 */
static hp_error *add_if_replaced(survey *self, const hp_loaded *loaded) {
    replaced_module module = {hp_mapping_at(self->process, loaded->range.start),
                              .build_id = loaded->build_id};
    const char *shown = module.mapping->path;
    size_t length = strlen(shown) - hp_min(strlen(shown), strlen(DELETED));
    if (strcmp(shown + length, DELETED) != 0)
        return NULL;
    module.path = hp_format(self->arena, "%.*s", (int)length, shown);
    module.root =
        hp_format(self->arena, "%.*s",
                  (int)(hp_path_in_root(self->process, module.path) - module.path), module.path);
    open_new_file(self, loaded, &module);
    if (module.new_file < 0) {
        verbose_log("nothing that can be read has taken the place of %s", shown);
        return NULL;
    }
    HP_TRY(hp_defer_close(self->arena, module.new_file));
    module.new_build_id = build_id_of(self->arena, module.new_file);
    HP_TRY(read_state(self, &module));
    bool is_same_build = strcmp(module.build_id, module.new_build_id) == 0 && *module.build_id;
    if (is_same_build && module.by_hand && !module.patch)
        module.remark = hp_format(self->arena,
                                  "the file is the mapped build again, but %s from another build "
                                  "is in force; revert it if that update is withdrawn",
                                  module.by_hand->name);
    if (!is_same_build || module.earlier || module.by_hand)
        HP_PUSH(self->arena, &self->modules, module);
    return NULL;
}

hp_error *survey_take(const call *request, pid_t pid, survey *found) {
    HP_TRY(hotpatch_view_open(pid, request->options.owner, &found->view));
    if (!found->view)
        return NULL;
    found->process = hp_view_process(found->view);
    found->arena = found->process->arena;
    HP_EACH (loaded, hp_view_modules(found->view)) {
        hp_error *error = add_if_replaced(found, loaded);
        if (error && hotpatch_view_is_current(found->view))
            return error;
        hp_ignore(error);
    }
    return hp_arena_check(found->arena);
}

void survey_clear(survey *self) {
    hotpatch_view_free(self->view);
    *self = (survey){0};
}

json_t *survey_encode_module(const replaced_module *module) {
    const hotpatch_patch *patch = module->patch ? module->patch : module->earlier;
    bool is_partial = strcmp(module->state, SURVEY_PARTLY_UPGRADED) == 0;
    return json_pack("{s:o,s:o,s:s,s:s,s:s,s:o*,s:o*,s:o*}", "path", proto_string(module->path),
                     "newPath", proto_string(module->new_path), "buildId", module->build_id,
                     "newBuildId", module->new_build_id, "state", module->state, "patch",
                     proto_string(patch ? patch->name : NULL), "openFixes",
                     patch && is_partial ? encode_texts(patch->open_fixes) : NULL, "message",
                     proto_string(module->remark));
}

json_t *survey_encode_process(const survey *self) {
    pid_t pid = self->process->pid;
    char *unit = NULL;
    if (sd_pid_get_user_unit(pid, &unit) < 0)
        sd_pid_get_unit(pid, &unit);
    json_t *process =
        json_pack("{s:o,s:o*,s:b}", "command", proto_string(hotpatch_view_command(self->view)),
                  "unit", proto_string(unit), "inContainer", !hp_shares_our_pid_namespace(pid));
    free(unit);
    return process;
}

typedef struct {
    const call *request;
    survey_describer *describe;
    void *context;
} survey_job;

/* Every process that the call names gets a finding, so that an empty selection can be told. */
static json_t *look(void *context, pid_t pid) {
    const survey_job *job = context;
    const call *request = job->request;
    SURVEY(found);
    const char *mismatch =
        pid == request->caller->pid ? "it is the caller" : selectors_mismatch(request, pid);
    if (mismatch)
        return exposure_pass_over(pid, NULL, mismatch);
    hp_error *error = survey_take(request, pid, &found);
    if (error) {
        bool is_secret = request->options.owner && error->code == HOTPATCH_DENIED;
        exposure_pass_over(pid, NULL, is_secret ? SELECTORS_NOT_YOURS : error->message);
        return call_library_error(error);
    }
    if (!found.view)
        return exposure_pass_over(pid, NULL, EXPOSURE_NO_VIEW);
    if (!found.modules.count) {
        exposure_pass_over(pid, found.view, "none of its files has been replaced");
        return json_object();
    }
    json_decref(exposure_choose(pid, found.view, "a file of it has been replaced"));
    return job->describe(job->context, &found);
}

static bool is_denial(const json_t *finding) {
    const char *error = call_string(finding, "error");
    return error && proto_exit_code(error) == EXIT_DENIED;
}

static json_t *fail_if_none(const call *request, const json_t *findings, size_t denied) {
    const json_t *first = json_array_get(findings, 0);
    HP_SCRATCH(scratch);
    const char *group = groups_describe(&scratch, request->parameters);
    const json_t *pids = selectors_listed(request->parameters);
    const char *exe = call_string(request->parameters, "exe");
    if (request->pid && call_message(first))
        return proto_error(proto_exit_code(call_string(first, "error")), call_message(first));
    /* The findings are in the order of the list. */
    for (size_t i = 0; i < json_array_size(pids); i++) {
        const json_t *finding = json_array_get(findings, i);
        json_int_t pid = json_integer_value(json_array_get(pids, i));
        if (call_pid(finding) != pid)
            return call_error(EXIT_FAILED, "%lld: no such process, or it has nothing to patch",
                              pid);
        if (is_denial(finding))
            return call_error(EXIT_DENIED, "%lld: %s", pid, call_message(finding));
    }
    if (json_array_size(findings) > denied)
        return NULL;
    if (request->pid)
        return hp_runs_our_executable(request->pid)
                   ? call_error(EXIT_REFUSED, "that is a hotpatchd; restart it instead")
                   : call_error(EXIT_FAILED, "no such process, or it has nothing to patch");
    if (group)
        return call_error(EXIT_FAILED, "no process that you may see runs in %s", group);
    return exe ? call_error(EXIT_FAILED, "no process that you may see runs %s", exe) : NULL;
}

json_t *survey_search(const call *request, survey_describer *describe, void *context,
                      json_t **reply) {
    const char *exe = call_string(request->parameters, "exe");
    if (exe && *exe != '/')
        return call_invalid_parameter("exe");
    survey_job job = {request, describe, context};
    json_t *pids = selectors_named(request);
    json_t *findings =
        search_with_service(&(search_job){look, &job, SEARCH_TIMEOUT_MS, request}, pids);
    json_decref(pids);
    if (!findings)
        return call_error(EXIT_FAILED, "the daemon cannot look through the processes");
    json_t *processes = json_array();
    size_t denied = 0;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        json_t *finding = json_array_get(findings, i);
        const char *trouble =
            call_flag(finding, "stalled") ? SEARCH_STALLED : call_message(finding);
        if (is_denial(finding))
            denied++;
        else if (trouble)
            json_array_append_new(processes, json_pack("{s:i,s:s,s:s,s:s,s:[]}", "pid",
                                                       call_pid(finding), "command", "", "state",
                                                       "unknown", "message", trouble, "modules"));
        else if (call_string(finding, "command"))
            json_array_append(processes, finding);
    }
    json_t *failure = fail_if_none(request, findings, denied);
    json_decref(findings);
    *reply = json_pack("{s:{s:o}}", "parameters", "processes", processes);
    /* How many of others' processes match is no business of a restricted caller. */
    if (request->options.owner && !request->pid)
        call_add_notice(*reply, json_string("only processes that are wholly yours are examined"));
    else if (denied)
        call_add_notice(*reply,
                        json_sprintf("%zu process%s that the daemon may not trace %s left out",
                                     denied, denied == 1 ? "" : "es", denied == 1 ? "is" : "are"));
    return failure;
}
