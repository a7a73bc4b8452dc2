#include "daemon/fleet/retraction.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"
#include "daemon/fleet/batch.h"
#include "daemon/fleet/exposure.h"
#include "daemon/fleet/witness.h"
#include "daemon/options.h"
#include "daemon/outcome.h"
#include "daemon/watchdog.h"

#include <string.h>

typedef struct {
    const retraction *job;
    call request;
} retraction_state;

static hotpatch_error *read_time(pid_t pid, const char *hash, int64_t *applied_at) {
    hotpatch_options options = {.size = sizeof options, .timeout_ns = HP_SECOND, .dry_run = true};
    hotpatch *handle = NULL;
    const hotpatch_patch *patch = NULL;
    HP_TRY(hotpatch_new(&options, &handle));
    hotpatch_error *error = hotpatch_list(handle, pid, &patch);
    for (; !error && patch && !*applied_at; patch = patch->next)
        if (strcmp(patch->hash, hash) == 0)
            *applied_at = patch->applied_at;
    hotpatch_free(handle);
    return error;
}

hotpatch_error *retraction_applied_at(pid_t pid, const char *hash, int64_t *applied_at) {
    hotpatch_view *view = NULL;
    const char *name = NULL;
    *applied_at = 0;
    HP_TRY(hotpatch_view_open(pid, NULL, &view));
    hotpatch_error *error = view ? hotpatch_view_name(view, hash, &name) : NULL;
    bool is_held = !error && name;
    hotpatch_view_free(view);
    return is_held ? read_time(pid, hash, applied_at) : error;
}

/* A process that cannot be read just now is a target, so that its failure brings another try. */
static json_t *look(void *context, pid_t pid) {
    const retraction *job = ((const retraction_state *)context)->job;
    int64_t applied_at = 0;
    if (!job->is_due(job->context, pid, RETRACTION_ANY_TIME))
        return NULL;
    if (hp_succeeded(retraction_applied_at(pid, job->hash, &applied_at)) &&
        (!applied_at || !job->is_due(job->context, pid, applied_at)))
        return NULL;
    return exposure_choose(pid, NULL, "the patch is due to be taken off it");
}

static json_t *work(void *context, pid_t pid) {
    retraction_state *self = context;
    const retraction *job = self->job;
    call *request = &self->request;
    hotpatch_view *view = NULL;
    const char *name = NULL;
    int64_t applied_at = 0;
    request->pid = pid;
    hotpatch_error *error = hotpatch_new(&request->options, &request->handle);
    if (error)
        return call_library_error(error);
    error = retraction_applied_at(pid, job->hash, &applied_at);
    if (!error && applied_at && job->is_due(job->context, pid, applied_at))
        error = hotpatch_view_open(pid, NULL, &view);
    if (view)
        error = hotpatch_view_name(view, job->hash, &name);
    if (name && !error)
        error = hotpatch_revert(request->handle, pid, name);
    json_t *reply = name || error ? outcome_of_change(request, error) : NULL;
    hotpatch_view_free(view);
    witness_change(request->store, pid);
    return reply;
}

bool retraction_run(const retraction *job) {
    static const char *const kept[] = {"timeoutSeconds", "maxPauseSeconds", "immediate",
                                       "ignoreSeccomp", "keepDrifted"};
    retraction_state self = {job, *job->request};
    json_t *options = json_object();
    json_t *results = NULL;
    for (size_t i = 0; i < HP_COUNT(kept); i++)
        json_object_set(options, kept[i], json_object_get(job->options, kept[i]));
    if (!options_out_of_range(options) && options_read(options, &self.request.options)) {
        watchdog_set_timeout(options_timeout_ms(&self.request.options));
        batch_job batch = {look, work, .context = &self, .follows_forks = true};
        results = batch_run(&self.request, &batch, NULL);
    }
    bool is_done = results && !call_is_cancelled(&self.request);
    for (size_t i = 0; i < json_array_size(results); i++)
        is_done = is_done && !call_string(json_array_get(results, i), "error");
    json_array_extend(job->results, results);
    options_clear(&self.request.options);
    json_decref(results);
    json_decref(options);
    return is_done;
}
