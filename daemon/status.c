/* Status: who is still exposed. It is told from the processes' own bytes. */
#include "daemon/exposure.h"
#include "daemon/failures.h"
#include "daemon/installed.h"
#include "daemon/survey.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const call *request;
    store patches;
    json_t *entries; /* those that are in force */
} inquiry;

static json_t *state(const char *name, const char *message) {
    return json_pack("{s:s,s:o*}", "state", name, "message", proto_string(message));
}

static json_t *state_without_patch(hotpatch_standing standing, const json_t *note) {
    if (standing == HOTPATCH_REVERTED && !call_flag(note, "overridesRevert"))
        return state("reverted", "someone took the patch off; install it again to put it back");
    if (note) {
        json_t *failed = state("failed", call_string(note, "message"));
        json_object_update_new(failed, json_pack("{s:I,s:b}", "tries", call_number(note, "tries"),
                                                 "willRetry", call_number(note, "retryAt") != 0));
        return failed;
    }
    if (standing == HOTPATCH_RELOADED)
        return state("drifted", "its code was read from the file again");
    return state("pending", standing == HOTPATCH_CHANGING ? "a change is not finished" : NULL);
}

/* JSON's null for a process that the patch is not for. */
static json_t *state_of(const inquiry *self, const json_t *entry, hotpatch_view *view, pid_t pid) {
    hotpatch_standing standing = HOTPATCH_UNRELATED;
    hotpatch_error *error = hotpatch_view_standing(view, call_string(entry, "buildId"),
                                                   call_string(entry, "hash"), &standing);
    if (error) {
        json_t *found = state(hotpatch_error_code(error) == HOTPATCH_DRIFT ? "drifted" : "failed",
                              hotpatch_error_message(error));
        hotpatch_error_free(error);
        return found;
    }
    if (standing == HOTPATCH_UNRELATED)
        return json_null();
    if (standing == HOTPATCH_PATCHED)
        return state("patched", NULL);
    if (standing == HOTPATCH_DRIFTED)
        return state("drifted",
                     "something else changed its bytes; `hotpatchctl verify` shows them");
    json_t *note = failures_read(&self->patches, entry, pid);
    json_t *found = state_without_patch(standing, note);
    json_decref(note);
    return found;
}

static json_t *look(void *context, pid_t pid) {
    const inquiry *self = context;
    hotpatch_view *view = NULL;
    hotpatch_error *error =
        pid == self->request->caller->pid ? NULL : hotpatch_view_open(pid, NULL, &view);
    if (error) {
        json_t *finding =
            hotpatch_error_code(error) == HOTPATCH_DENIED
                ? json_pack("{s:b}", "closed", true)
                : json_pack("{s:o}", "trouble", proto_string(hotpatch_error_message(error)));
        hotpatch_error_free(error);
        return finding;
    }
    json_t *states = json_array();
    bool is_concerned = false;
    for (size_t i = 0; view && i < json_array_size(self->entries); i++) {
        json_t *found = state_of(self, json_array_get(self->entries, i), view, pid);
        is_concerned = is_concerned || !json_is_null(found);
        json_array_append_new(states, found);
    }
    json_t *finding = is_concerned ? exposure_finding(view) : NULL;
    json_object_set_new(finding, "states", states);
    hotpatch_view_free(view);
    return finding;
}

static json_t *processes_of(const json_t *findings, size_t index, json_int_t *exposed) {
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *trouble =
            call_flag(finding, "stalled") ? SURVEY_STALLED : call_string(finding, "trouble");
        json_t *found =
            trouble ? state("unknown", trouble)
                    : json_incref(json_array_get(json_object_get(finding, "states"), index));
        if (!json_is_object(found))
            continue;
        const char *command = call_string(finding, "command");
        json_t *row =
            json_pack("{s:i,s:s}", "pid", call_pid(finding), "command", command ? command : "");
        *exposed += strcmp(call_string(found, "state"), "patched") != 0;
        json_object_update_new(row, found);
        json_array_append_new(rows, row);
    }
    return rows;
}

static json_t *report(inquiry *self) {
    json_t *findings = json_array_size(self->entries)
                           ? survey_run(NULL, look, self, SURVEY_PATIENCE_MS)
                           : json_array();
    if (!findings)
        return call_error(EXIT_FAILED, "the daemon cannot look through the processes");
    json_t *patches = json_array();
    json_int_t exposed = 0;
    size_t closed = 0;
    for (size_t i = 0; i < json_array_size(self->entries); i++) {
        json_t *patch = installed_describe(json_array_get(self->entries, i));
        json_object_set_new(patch, "processes", processes_of(findings, i, &exposed));
        json_array_append_new(patches, patch);
    }
    for (size_t i = 0; i < json_array_size(findings); i++)
        closed += call_flag(json_array_get(findings, i), "closed");
    json_decref(findings);
    json_t *reply =
        json_pack("{s:{s:o,s:I}}", "parameters", "patches", patches, "exposed", exposed);
    if (closed)
        call_add_notice(reply,
                        json_sprintf("%zu process%s that the daemon may not trace %s left out",
                                     closed, closed == 1 ? "" : "es", closed == 1 ? "is" : "are"));
    if (self->request->is_private && json_array_size(patches))
        call_add_notice(reply,
                        json_string("the service is not running, so no new process is patched"));
    return reply;
}

/* A patch that cannot be read protects nobody, so no report is better than one without it. */
static json_t *check(const inquiry *self, const json_t *entry) {
    void *patch = NULL;
    size_t size = 0;
    if (call_string(entry, "problem"))
        return proto_error(EXIT_FAILED, call_string(entry, "problem"));
    json_t *failure = store_read(&self->patches, entry, &patch, &size);
    free(patch);
    return failure;
}

json_t *installed_status(call *request) {
    inquiry self = {request, .entries = json_array()};
    json_t *all = NULL;
    json_t *reply = store_open(request->store, false, &self.patches);
    reply = reply ? reply : store_list(&self.patches, &all);
    for (size_t i = 0; !reply && i < json_array_size(all); i++) {
        json_t *entry = json_array_get(all, i);
        if (!call_flag(entry, "leaving") && !(reply = check(&self, entry)))
            json_array_append(self.entries, entry);
    }
    reply = reply ? reply : report(&self);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *entry = json_array_get(all, i);
        const char *name = call_string(entry, call_string(entry, "name") ? "name" : "file");
        if (call_flag(entry, "leaving"))
            call_add_notice(reply,
                            json_sprintf("%s is not wholly uninstalled; uninstall it again", name));
    }
    json_decref(all);
    json_decref(self.entries);
    return reply;
}
