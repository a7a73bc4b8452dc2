#include "daemon/fleet/batch.h"

#include "base/clock.h"
#include "base/error.h"
#include "daemon/fleet/exposure.h"
#include "daemon/fleet/subprocess.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/verbose.h"
#include "proto/text.h"

#include <hotpatch/view.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

enum {
    /* Workers mostly wait for their target, so there are more of them than a small host's cores. */
    MAX_AT_ONCE = 8,
    MAX_ROUNDS = 4
};

typedef struct {
    subprocess worker;
    const json_t *finding;
    json_t *replies;
} batch_slot;

typedef struct {
    call *request;
    const batch_job *job;
    json_t *seen; /* the process IDs that have been found so far, as keys */
    json_t *results;
    batch_slot slots[MAX_AT_ONCE];
    size_t running, done;
    uint64_t next_check;
    bool is_cancelled;
} batch;

static const char *outcome_of(const json_t *reply) {
    const char *error = call_string(reply, "error");
    const json_t *parameters = json_object_get(reply, "parameters");
    const json_t *change = json_object_get(parameters, "change");
    if (error)
        return log_result_name(proto_exit_code(error));
    if (json_object_get(parameters, "message"))
        return "skipped";
    return change && !call_flag(change, "changed") ? "unchanged" : "done";
}

/* Takes the reply. An empty one means that there was nothing to do, and gets no row. */
static void add_result(batch *self, const json_t *finding, json_t *reply) {
    json_t *details = json_object_get(reply, "parameters");
    self->done++;
    if (details) {
        const char *command = call_string(finding, "command");
        json_t *row = json_pack("{s:i,s:s,s:s,s:O*}", "pid", call_pid(finding), "command",
                                command ? command : "", "outcome", outcome_of(reply), "error",
                                json_object_get(reply, "error"));
        if (json_object_get(details, "parameter"))
            json_object_set_new(
                row, "message",
                json_sprintf("the parameter %s is not valid", call_string(details, "parameter")));
        else
            json_object_update(row, details);
        json_array_append_new(self->results, row);
    }
    json_decref(reply);
}

static bool has_exited(pid_t pid) {
    hotpatch_view *view = NULL;
    bool is_gone = hp_succeeded(hotpatch_view_open(pid, NULL, &view)) && !view;
    hotpatch_view_free(view);
    return is_gone;
}

/* The process ID may have passed to another process since the search, so it looks once more. */
static bool is_still_target(const batch_job *job, pid_t pid) {
    verbose_log("checking that it is still a target");
    json_t *finding = job->look(job->context, pid);
    json_decref(finding);
    return finding;
}

/* Runs in the child, for the first slot that is not counted as running yet. */
static int work(void *context, int fd) {
    const batch *self = context;
    const batch_job *job = self->job;
    pid_t pid = call_pid(self->slots[self->running].finding);
    alarm(options_deadline(&self->request->options));
    verbose_set_target(pid);
    json_t *reply = is_still_target(job, pid) ? job->work(job->context, pid) : NULL;
    const char *error = call_string(reply, "error");
    if (error && proto_exit_code(error) != EXIT_DENIED && has_exited(pid)) {
        json_decref(reply);
        reply = batch_skip("it has exited");
    }
    reply = reply ? reply : json_object();
    bool is_sent = proto_send(fd, reply, NULL, 0, PROTO_NO_TIMEOUT);
    json_decref(reply);
    call_drop_handle(self->request);
    return is_sent ? EXIT_DONE : EXIT_FAILED;
}

static void start(batch *self, const json_t *finding) {
    batch_slot *next = &self->slots[self->running];
    next->finding = finding;
    if (call_flag(finding, "stalled")) {
        add_result(self, finding, proto_error(EXIT_BUSY, SEARCH_STALLED));
    } else if (call_string(finding, "skip")) {
        add_result(self, finding, batch_skip(call_string(finding, "skip")));
    } else if (self->is_cancelled) {
        add_result(self, finding, proto_error(EXIT_FAILED, "cancelled"));
    } else if (!subprocess_start(&next->worker, work, self)) {
        add_result(self, finding, proto_error(EXIT_FAILED, "the daemon cannot start a worker"));
    } else {
        next->replies = json_array();
        self->running++;
    }
}

/* `signal` ended the worker, or is 0. */
static void finish(batch *self, batch_slot *ended, int signal) {
    pid_t pid = call_pid(ended->finding);
    json_t *reply = json_incref(json_array_get(ended->replies, 0));
    if (!reply && (reply = watchdog_explain_loss(&ended->worker.watchdog, signal))) {
        log_message(LOG_WARNING, "worker %d for process %d: %s", ended->worker.watchdog.pid, pid,
                    call_message(reply));
        if (self->job->lost)
            self->job->lost(self->job->context, pid, call_message(reply));
    }
    add_result(self, ended->finding, reply);
    subprocess_clear(&ended->worker);
    json_decref(ended->replies);
    *ended = self->slots[--self->running];
}

static void await_workers(batch *self) {
    struct pollfd ready[MAX_AT_ONCE] = {0};
    for (size_t i = 0; i < self->running; i++)
        ready[i] = (struct pollfd){.fd = self->slots[i].worker.fd, .events = POLLIN};
    poll(ready, self->running, WATCHDOG_INTERVAL_MS);
    bool is_check_due = hp_now() >= self->next_check;
    if (is_check_due)
        self->next_check = hp_now() + WATCHDOG_INTERVAL_MS * HP_MS;
    /* Backwards, because finish() moves the last slot into the one that it frees. */
    for (size_t i = self->running; i-- > 0;) {
        batch_slot *slot = &self->slots[i];
        if (ready[i].revents && !subprocess_receive(&slot->worker, slot->replies))
            finish(self, slot, subprocess_reap(&slot->worker));
        else if (is_check_due && !watchdog_check(&slot->worker.watchdog, self->is_cancelled))
            finish(self, slot, 0);
    }
}

static void work_through(batch *self, const json_t *findings) {
    const call *request = self->request;
    for (size_t next = 0; next < json_array_size(findings) || self->running;) {
        /* Each worker has its own deadline, so ours must not run out while we wait for them. */
        alarm(options_deadline(&request->options));
        if (request->tally)
            request->tally(request->options.context, self->done, json_object_size(self->seen));
        self->is_cancelled = self->is_cancelled || call_is_cancelled(request);
        if (next < json_array_size(findings) && self->running < MAX_AT_ONCE)
            start(self, json_array_get(findings, next++));
        else
            await_workers(self);
    }
}

static const char *key_of(pid_t pid, char key[static 16]) {
    snprintf(key, 16, "%d", pid);
    return key;
}

static json_t *look_at_newcomer(void *context, pid_t pid) {
    const batch *self = context;
    char key[16];
    if (pid == self->request->caller->pid)
        return exposure_pass_over(pid, NULL, "it is the caller");
    if (json_object_get(self->seen, key_of(pid, key)))
        return NULL;
    return self->job->look(self->job->context, pid);
}

/* Runs the job on the targets that have not had it yet. Returns their number, or -1. */
static int serve_newcomers(batch *self, const json_t *pids) {
    json_t *findings =
        search_run(&(search_job){look_at_newcomer, self, SEARCH_TIMEOUT_MS, self->request}, pids);
    json_t *fresh = json_array();
    int count = findings ? 0 : -1;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        json_t *finding = json_array_get(findings, i);
        char key[16];
        if (json_object_get(self->seen, key_of(call_pid(finding), key)))
            continue;
        json_object_set_new(self->seen, key, json_true());
        json_array_append(fresh, finding);
        count++;
    }
    work_through(self, fresh);
    json_decref(fresh);
    json_decref(findings);
    return count;
}

static int compare_pids(const void *a, const void *b) {
    return call_pid(*(json_t *const *)a) - call_pid(*(json_t *const *)b);
}

json_t *batch_run(call *request, const batch_job *job, const json_t *pids) {
    batch self = {request, job, json_object(), json_array(), .running = 0};
    int rounds = job->follows_forks && !request->options.dry_run ? MAX_ROUNDS : 1;
    int count = serve_newcomers(&self, pids);
    bool has_looked = count >= 0;
    while (count > 0 && --rounds && !self.is_cancelled) {
        verbose_log("searching again, for processes that were forked meanwhile");
        count = serve_newcomers(&self, pids);
    }
    json_decref(self.seen);
    if (has_looked)
        return call_sorted(self.results, compare_pids);
    json_decref(self.results);
    return NULL;
}

/* A text that several results share is given once. */
static json_t *merged(const json_t *results, const char *key) {
    json_t *all = json_array();
    json_t *known = json_object();
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *list = json_object_get(json_array_get(results, i), key);
        for (size_t j = 0; j < json_array_size(list); j++) {
            json_t *item = json_array_get(list, j);
            const char *text = json_string_value(item);
            if (!text || !json_object_get(known, text))
                json_array_append(all, item);
            if (text)
                json_object_set_new(known, text, json_true());
        }
    }
    json_decref(known);
    return all;
}

void batch_merge(json_t *reply, const char *key) {
    json_t *parameters = json_object_get(reply, "parameters");
    json_object_set_new(parameters, key, merged(json_object_get(parameters, "results"), key));
}

/* Only `verify` with a name gives its results this number. */
static void add_up_exposed(json_t *parameters, const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *own = json_object_get(json_array_get(results, i), "exposed");
        if (own)
            json_object_set_new(
                parameters, "exposed",
                json_integer(call_number(parameters, "exposed") + json_integer_value(own)));
    }
}

json_t *batch_reply(json_t *results) {
    size_t failures = 0;
    int worst = EXIT_DONE;
    if (!results)
        return proto_error(EXIT_FAILED, "the daemon cannot look through the processes");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const char *error = call_string(json_array_get(results, i), "error");
        int code = error ? proto_exit_code(error) : EXIT_DONE;
        failures += code != EXIT_DONE;
        worst = code > worst ? code : worst;
    }
    json_t *reply =
        worst ? call_error(worst, "it failed for %zu of %zu process%s", failures,
                           json_array_size(results), json_array_size(results) == 1 ? "" : "es")
              : json_pack("{s:{}}", "parameters");
    json_object_set_new(json_object_get(reply, "parameters"), "results", results);
    batch_merge(reply, "notices");
    if (!worst)
        add_up_exposed(json_object_get(reply, "parameters"), results);
    return reply;
}

json_t *batch_skip(const char *why) {
    return json_pack("{s:{s:o}}", "parameters", "message", proto_string(why));
}
