#include "daemon/sweep.h"

#include "daemon/failures.h"
#include "daemon/lasting.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/survey.h"
#include "daemon/worker.h"
#include "proto/varlink.h"

#include <signal.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

typedef struct {
    store patches;
    json_t *entries;
    bool is_loud;
} sweep;

static bool is_stopping(void) {
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

static bool on_tally(void *context, size_t done, size_t total) {
    (void)context, (void)done, (void)total;
    return !is_stopping();
}

static bool on_progress(void *context, const char *obstacle) {
    (void)context, (void)obstacle;
    worker_take_priority();
    return true;
}

static bool is_usable(const json_t *entry) {
    return !call_flag(entry, "leaving") && !call_string(entry, "problem");
}

/* One look serves all patches, since most processes need none. */
static json_t *look(void *context, pid_t pid) {
    const sweep *self = context;
    hotpatch_view *view = NULL;
    bool is_due = false;
    hotpatch_error_free(hotpatch_view_open(pid, NULL, &view));
    for (size_t i = 0; view && !is_due && i < json_array_size(self->entries); i++) {
        const json_t *entry = json_array_get(self->entries, i);
        is_due = is_usable(entry) && lasting_is_due(&self->patches, entry, view, pid);
    }
    for (size_t i = 0; !view && i < json_array_size(self->entries); i++)
        failures_forget(&self->patches, json_array_get(self->entries, i), pid);
    hotpatch_view_free(view);
    return is_due ? json_object() : NULL;
}

/* Takes the reply, and tells whether there was one. */
static bool has_failed(const sweep *self, json_t *failure) {
    if (failure && self->is_loud)
        log_message(LOG_ERR, "%s", call_string(json_object_get(failure, "parameters"), "message"));
    json_decref(failure);
    return failure != NULL;
}

/* Whether it failed anywhere. */
static bool spread(const sweep *self, const json_t *entry, const json_t *pids) {
    access_caller daemon = {getppid(), geteuid(), getegid(), true};
    call request = {"Keep", .caller = &daemon, .options.progress = on_progress, .tally = on_tally};
    void *patch = NULL;
    size_t size = 0;
    if (has_failed(self, store_read(&self->patches, entry, &patch, &size)))
        return false;
    json_t *results =
        options_read(json_object_get(entry, "options"), &request.options)
            ? lasting_spread(&(lasting){&request, &self->patches, entry, patch, size, false}, pids)
            : NULL;
    bool any_failed = false;
    for (size_t i = 0; i < json_array_size(results); i++)
        any_failed = any_failed || call_string(json_array_get(results, i), "error");
    json_decref(results);
    options_clear(&request.options);
    free(patch);
    return any_failed;
}

static bool serve(sweep *self, const json_t *pids) {
    json_t *findings = survey_run(pids, look, self, SURVEY_PATIENCE_MS);
    json_t *lacking = json_array();
    bool any_failed = false;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (call_flag(finding, "stalled"))
            log_message(LOG_WARNING, "%d is left out: " SURVEY_STALLED, call_pid(finding));
        else
            json_array_append_new(lacking, json_integer(call_pid(finding)));
    }
    for (size_t i = 0; i < json_array_size(self->entries) && !is_stopping(); i++) {
        const json_t *entry = json_array_get(self->entries, i);
        if (self->is_loud && call_string(entry, "problem"))
            log_message(LOG_ERR, "%s", call_string(entry, "problem"));
        if (json_array_size(lacking) && is_usable(entry))
            any_failed = spread(self, entry, lacking) || any_failed;
    }
    json_decref(findings);
    json_decref(lacking);
    return any_failed;
}

void sweep_run(const char *store_path, sweep_kind kind, const pid_t *pids, size_t count) {
    sweep self = {.is_loud = kind == SWEEP_ALL_AFRESH};
    alarm(options_deadline(&(hotpatch_options){0}));
    if (has_failed(&self, store_open(store_path, false, &self.patches)) ||
        has_failed(&self, store_list(&self.patches, &self.entries)))
        _exit(EXIT_FAILED);
    json_t *chosen = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(chosen, json_integer(pids[i]));
    bool has_retries =
        kind != SWEEP_NEWCOMERS && failures_review(&self.patches, self.entries, chosen);
    bool any_failed = serve(&self, kind >= SWEEP_ALL ? NULL : chosen);
    _exit(has_retries || any_failed ? SWEEP_EXIT_RETRY : EXIT_DONE);
}
