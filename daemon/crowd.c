#include "daemon/crowd.h"

#include "daemon/child.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "proto/text.h"

#include <hotpatch/view.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Workers mostly wait for their target, so there are more of them than a small host's cores. */
    MAX_AT_ONCE = 8,
    MAX_ROUNDS = 4
};

typedef struct {
    child worker;
    const json_t *finding;
    json_t *replies;
} slot;

typedef struct {
    const call *request;
    const crowd_job *job;
    json_t *seen; /* by process ID */
    json_t *results;
    slot slots[MAX_AT_ONCE];
    size_t running, done;
    bool is_cancelled;
} crowd;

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

/* Takes the reply. */
static void add_result(crowd *self, const json_t *finding, json_t *reply) {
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

static _Noreturn void work(const crowd *self, pid_t pid, int fd) {
    const crowd_job *job = self->job;
    alarm(options_deadline(&self->request->options));
    /* The ID may have passed to another process since the survey. */
    json_t *reply = job->look(job->context, pid) ? job->work(job->context, pid) : NULL;
    const char *error = call_string(reply, "error");
    hotpatch_view *view = NULL;
    if (error && proto_exit_code(error) != EXIT_DENIED && !hotpatch_view_open(pid, NULL, &view) &&
        !view)
        reply = crowd_skip("it has exited");
    _exit(proto_send(fd, reply ? reply : json_object(), NULL, 0, -1) ? EXIT_DONE : EXIT_FAILED);
}

static void start(crowd *self, const json_t *finding) {
    slot *next = &self->slots[self->running];
    if (call_flag(finding, "stalled")) {
        add_result(self, finding, proto_error(EXIT_BUSY, SURVEY_STALLED));
    } else if (call_string(finding, "skip")) {
        add_result(self, finding, crowd_skip(call_string(finding, "skip")));
    } else if (self->is_cancelled) {
        add_result(self, finding, proto_error(EXIT_FAILED, "cancelled"));
    } else if (!child_fork(&next->worker)) {
        add_result(self, finding, proto_error(EXIT_FAILED, "the daemon cannot start a worker"));
    } else if (next->worker.pid == 0) {
        work(self, call_pid(finding), next->worker.fd);
    } else {
        next->finding = finding;
        next->replies = json_array();
        self->running++;
    }
}

static void finish(crowd *self, slot *ended) {
    int status = child_reap(&ended->worker);
    json_t *reply = json_incref(json_array_get(ended->replies, 0));
    if (!reply) {
        char why[CALL_LOSS_SIZE];
        call_describe_loss(WIFSIGNALED(status) ? WTERMSIG(status) : 0, why);
        reply = proto_error(EXIT_FAILED, why);
        if (self->job->lost)
            self->job->lost(self->job->context, call_pid(ended->finding), why);
    }
    add_result(self, ended->finding, reply);
    json_decref(ended->replies);
    *ended = self->slots[--self->running];
}

static void await_workers(crowd *self) {
    struct pollfd ready[MAX_AT_ONCE];
    for (size_t i = 0; i < self->running; i++)
        ready[i] = (struct pollfd){.fd = self->slots[i].worker.fd, .events = POLLIN};
    if (poll(ready, self->running, -1) <= 0)
        return;
    for (size_t i = self->running; i-- > 0;)
        if (ready[i].revents && !child_receive(&self->slots[i].worker, self->slots[i].replies))
            finish(self, &self->slots[i]);
}

static void work_through(crowd *self, const json_t *findings) {
    const call *request = self->request;
    for (size_t next = 0; next < json_array_size(findings) || self->running;) {
        /* Ours starts over with each step, and outlasts a worker's. */
        alarm(2 * options_deadline(&request->options));
        self->is_cancelled =
            self->is_cancelled ||
            !request->tally(request->options.context, self->done, json_object_size(self->seen));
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
    const crowd *self = context;
    char key[16];
    if (pid == self->request->caller->pid || json_object_get(self->seen, key_of(pid, key)))
        return NULL;
    return self->job->look(self->job->context, pid);
}

/* How many there were, or -1. */
static int serve_newcomers(crowd *self, const json_t *pids) {
    json_t *findings = survey_run(pids, look_at_newcomer, self, SURVEY_PATIENCE_MS);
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

json_t *crowd_run(const call *request, const crowd_job *job, const json_t *pids) {
    crowd self = {request, job, json_object(), json_array(), .running = 0};
    int rounds = job->follows_forks && !request->options.dry_run ? MAX_ROUNDS : 1;
    int count = serve_newcomers(&self, pids);
    bool has_looked = count >= 0;
    while (count > 0 && --rounds && !self.is_cancelled)
        count = serve_newcomers(&self, pids);
    json_decref(self.seen);
    if (has_looked)
        return call_sorted(self.results, compare_pids);
    json_decref(self.results);
    return NULL;
}

/* A text that several results share is given once. */
static json_t *gathered(const json_t *results, const char *key) {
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

void crowd_gather(json_t *reply, const char *key) {
    json_t *parameters = json_object_get(reply, "parameters");
    json_object_set_new(parameters, key, gathered(json_object_get(parameters, "results"), key));
}

json_t *crowd_reply(json_t *results) {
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
    crowd_gather(reply, "notices");
    return reply;
}

json_t *crowd_skip(const char *why) {
    return json_pack("{s:{s:o}}", "parameters", "message", proto_string(why));
}
