#include "daemon/lasting.h"

#include "daemon/crowd.h"
#include "daemon/exposure.h"
#include "daemon/failures.h"
#include "daemon/log.h"
#include "daemon/symbol_directory.h"
#include "proto/varlink.h"

#include <errno.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

/* A passing obstacle is tried again after 1, 4, 16 and 64 s. */
enum {
    MAX_TRIES = 5,
    FIRST_RETRY_MS = 1000
};

typedef struct {
    const lasting *job;
    hotpatch_options outer;
    exposure found;
    int claim;
    bool met_a_reload; /* the library went, or came back, after we had seen it */
} attempt;

/* A process whose records cannot be read counts as unpatched: the attempt then says why. */
static hotpatch_standing standing_of(const json_t *entry, hotpatch_view *view) {
    hotpatch_standing standing = HOTPATCH_UNPATCHED;
    hotpatch_error_free(hotpatch_view_standing(view, call_string(entry, "buildId"),
                                               call_string(entry, "hash"), &standing));
    return standing;
}

static bool lacks_patch(hotpatch_standing standing, const json_t *note) {
    if (standing == HOTPATCH_REVERTED)
        return call_flag(note, "overridesRevert");
    return standing != HOTPATCH_UNRELATED && standing != HOTPATCH_PATCHED &&
           standing != HOTPATCH_DRIFTED;
}

static bool is_due(const store *patches, const json_t *entry, hotpatch_standing standing,
                   pid_t pid) {
    json_t *note = failures_read(patches, entry, pid);
    json_int_t retry_at = call_number(note, "retryAt");
    bool is_lacking = lacks_patch(standing, note);
    bool may_try = !note || (retry_at && retry_at <= exposure_now_ms());
    if (note && !is_lacking)
        failures_forget(patches, entry, pid);
    json_decref(note);
    return is_lacking && may_try;
}

bool lasting_is_due(const store *patches, const json_t *entry, hotpatch_view *view, pid_t pid) {
    return is_due(patches, entry, standing_of(entry, view), pid);
}

static json_t *look(void *context, pid_t pid) {
    const lasting *self = context;
    hotpatch_view *view = NULL;
    hotpatch_error_free(hotpatch_view_open(pid, NULL, &view));
    bool is_target =
        view && (self->is_ordered ? standing_of(self->entry, view) != HOTPATCH_UNRELATED
                                  : lasting_is_due(self->patches, self->entry, view, pid));
    json_t *finding = is_target ? exposure_finding(view) : NULL;
    hotpatch_view_free(view);
    return finding;
}

static void note_failure(const lasting *self, pid_t pid, int code, const char *message,
                         bool overrides_revert) {
    json_t *earlier = self->is_ordered ? NULL : failures_read(self->patches, self->entry, pid);
    json_int_t tries = call_number(earlier, "tries") + 1;
    bool may_pass = (code == EXIT_BUSY || code == EXIT_FAILED) && tries > 0 && tries < MAX_TRIES;
    json_t *note = json_pack(
        "{s:s,s:I,s:b,s:o*}", "message", message, "tries", tries, "overridesRevert",
        overrides_revert || call_flag(earlier, "overridesRevert"), "retryAt",
        may_pass ? json_integer(exposure_now_ms() + (FIRST_RETRY_MS << 2 * (tries - 1))) : NULL);
    failures_write(self->patches, self->entry, pid, note);
    if (!may_pass)
        log_message(LOG_ERR, "%d stays without %s: giving up after %lld %s: %s", pid,
                    call_string(self->entry, "name"), tries, tries == 1 ? "try" : "tries", message);
    json_decref(note);
    json_decref(earlier);
}

static void on_lost_worker(void *context, pid_t pid, const char *why) {
    const lasting *self = context;
    if (!self->request->options.dry_run)
        note_failure(self, pid, EXIT_FAILED, why, false);
}

/* The view vouched for one program being past its start, not for the next after an exec. */
static bool is_still_wanted(const attempt *self) {
    const lasting *job = self->job;
    return (!self->found.view || hotpatch_view_is_current(self->found.view)) &&
           (self->claim < 0 || store_claim_holds(job->patches, job->entry, self->claim));
}

static bool on_progress(void *context, const char *obstacle) {
    const attempt *self = context;
    return self->outer.progress(self->outer.context, obstacle) && is_still_wanted(self);
}

/* A change that was cut short may have been a revert, so it is settled before it is judged. */
static json_t *find_standing(attempt *self, call *request) {
    const hotpatch_patch *patches = NULL;
    json_t *failure = exposure_await(request->pid, self->job->entry, &self->outer, &self->found);
    if (failure || self->found.standing != HOTPATCH_CHANGING)
        return failure;
    hotpatch_error *error = hotpatch_list(request->handle, request->pid, &patches);
    if (error)
        return call_library_error(error);
    hotpatch_view_free(self->found.view);
    failure = exposure_await(request->pid, self->job->entry, &self->outer, &self->found);
    if (!failure && self->found.standing == HOTPATCH_CHANGING)
        return call_error(EXIT_BUSY, "another change to it is not finished");
    return failure;
}

static json_t *apply(attempt *self, call *request) {
    const lasting *job = self->job;
    const char *held_as = NULL;
    hotpatch_error *error =
        hotpatch_view_name(self->found.view, call_string(job->entry, "hash"), &held_as);
    if (!error && held_as && self->found.standing == HOTPATCH_RELOADED && !self->outer.dry_run)
        error = hotpatch_revert(request->handle, request->pid, held_as);
    if (!error)
        error = hotpatch_apply(request->handle, request->pid,
                               held_as ? held_as : call_string(job->entry, "name"), job->patch,
                               job->size);
    self->met_a_reload = error && (hotpatch_error_errno(error) == ENOENT ||
                                   hotpatch_error_code(error) == HOTPATCH_DRIFT);
    if (!error || is_still_wanted(self))
        return call_changed(request, error);
    hotpatch_error_free(error);
    return crowd_skip(hotpatch_view_is_current(self->found.view)
                          ? "the patch was uninstalled meanwhile"
                          : "it has exited, or called exec");
}

static json_t *work(void *context, pid_t pid) {
    const lasting *job = context;
    call *request = job->request;
    attempt self = {job, request->options, .claim = -1};
    if (!self.outer.dry_run && (self.claim = store_claim(job->patches, job->entry, pid)) < 0)
        return crowd_skip("the patch was uninstalled meanwhile");
    request->pid = pid;
    request->options.progress = on_progress;
    request->options.context = &self;
    request->options.symbol_directory = symbol_directory();
    hotpatch_error *error = hotpatch_new(&request->options, &request->handle);
    request->options = self.outer;
    json_t *reply = error ? call_library_error(error) : find_standing(&self, request);
    hotpatch_standing standing = self.found.standing;
    if (!reply && standing != HOTPATCH_UNRELATED &&
        (job->is_ordered || is_due(job->patches, job->entry, standing, pid)))
        reply = apply(&self, request);
    const char *failure = call_string(reply, "error");
    if (failure && !self.outer.dry_run)
        note_failure(job, pid, self.met_a_reload ? EXIT_BUSY : proto_exit_code(failure),
                     call_string(json_object_get(reply, "parameters"), "message"),
                     standing == HOTPATCH_REVERTED || standing == HOTPATCH_RELOADED);
    else if (reply && !self.outer.dry_run)
        failures_forget(job->patches, job->entry, pid);
    return reply;
}

json_t *lasting_spread(lasting *self, const json_t *pids) {
    crowd_job job = {look, work, on_lost_worker, self, .follows_forks = self->is_ordered};
    return crowd_run(self->request, &job, pids);
}
