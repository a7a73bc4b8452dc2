#include "daemon/server/worker.h"

#include "daemon/fleet/expiry.h"
#include "daemon/fleet/selectors.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/server/access.h"
#include "daemon/server/methods.h"
#include "daemon/server/replies.h"
#include "daemon/symbol_directory.h"
#include "daemon/trust/trust.h"
#include "daemon/verbose.h"
#include "daemon/watchdog.h"
#include "proto/text.h"

#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

enum {
    WAITING_INTERVAL_MS = 1000,
    TALLY_INTERVAL_MS = 100
};

typedef struct {
    reply_stream replies;
    const call_peer *caller;
    proto_inbox *inbox;
    const worker_settings *settings;
    bool wants_more, used_store;
    /* Each target has a child worker, which inherits this struct but must not send replies. */
    bool has_many_targets;
} worker;

static bool is_cancelled(void *context) {
    const worker *self = context;
    int fd = self->replies.fd;
    return proto_has_cancel(fd, self->inbox, self->inbox->searched) ||
           (!self->replies.is_oneway && proto_has_hung_up(fd));
}

/* The library first calls this when planning, which can take long, is over. */
static bool on_progress(void *context, const char *obstacle) {
    worker *self = context;
    watchdog_note_change_begins();
    if (obstacle && !self->has_many_targets)
        replies_send_progress(&self->replies, json_pack("{s:o}", "waiting", proto_string(obstacle)),
                              WAITING_INTERVAL_MS);
    return !is_cancelled(self);
}

static void on_tally(void *context, size_t done, size_t total) {
    worker *self = context;
    self->has_many_targets = true;
    replies_send_progress(&self->replies,
                          json_pack("{s:{s:I,s:I}}", "progress", "done", (json_int_t)done, "total",
                                    (json_int_t)total),
                          TALLY_INTERVAL_MS);
}

static void on_step(void *context, json_t *step) {
    worker *self = context;
    verbose_log("%s", json_string_value(step));
    replies_send_progress(&self->replies, json_pack("{s:o}", "step", step), 0);
}

static void begin_decisions(worker *self, const call *request) {
    if (call_flag(json_object_get(request->parameters, "options"), "verbose")) {
        verbose_turn_on();
        verbose_send_to(replies_add_decision, &self->replies);
    }
    verbose_set_target(request->pid);
    verbose_log("worker %d answers %s for process %d of user %u, who may touch %s", getpid(),
                request->method, request->caller->pid, request->caller->user,
                request->options.owner ? "only their own processes" : "all that the daemon may");
}

static json_t *dispatch(const call_method *method, call *request) {
    json_t *reply = expiry_check(request);
    if (reply)
        return reply;
    if (!request->pid && selectors_count(request->parameters) && method->all != CALL_ALL_STALE)
        reply = selectors_answer(method, request);
    else
        reply = method->answer(request);
    expiry_announce(request, reply);
    trust_mention_unchecked(request, reply);
    return reply;
}

static json_t *run_method(worker *self, const call_method *method, call *request) {
    hotpatch_options *options = &request->options;
    begin_decisions(self, request);
    if (!options_read(json_object_get(request->parameters, "options"), options))
        return NULL;
    options->debug_files = self->inbox->descriptors;
    options->debug_file_count = self->inbox->descriptor_count;
    options->symbol_directory = method->writes_symbol_files ? symbol_directory() : NULL;
    options->keeps_waiting = call_flag(request->parameters, "all");
    options->progress = on_progress;
    options->context = self;
    alarm(options_deadline(options));
    watchdog_set_timeout(options_timeout_ms(options));
    hotpatch_error *error = hotpatch_new(options, &request->handle);
    json_t *reply = error ? call_library_error(error) : dispatch(method, request);
    call_drop_handle(request);
    options_clear(options);
    return reply;
}

static json_t *turn_away(const call *request, int code, const char *why) {
    log_outcome(LOG_WARNING, &(log_request){request->caller, request->method, request->pid,
                                            .patch = call_string(request->parameters, "name"),
                                            .result = log_result_name(code), .detail = why});
    return proto_error(code, why);
}

static json_t *admit(const worker *self, const call_method *method, const call *request,
                     const access_rights *rights) {
    if (rights->denial && method->audience != CALL_FOR_ANYONE)
        return turn_away(request, EXIT_DENIED, rights->denial);
    if (rights->is_restricted && method->audience == CALL_FOR_OWNER)
        return turn_away(request, EXIT_DENIED,
                         "installed patches concern every user's processes, so they are for root");
    bool uses_pids = method->targeting != CALL_NO_TARGET || method->audience == CALL_FOR_OWNER;
    if (uses_pids && !self->caller->shares_pid_namespace)
        return turn_away(request, EXIT_DENIED,
                         "the caller is in another PID namespace than the daemon, "
                         "where process IDs mean other processes");
    if (method->effect == CALL_CHANGES_TARGET && request->pid == getppid())
        return turn_away(request, EXIT_REFUSED,
                         "that is the daemon itself; restart it instead, which no patch minds");
    for (size_t i = 0; i < self->inbox->descriptor_count; i++) {
        struct stat file;
        if (fstat(self->inbox->descriptors[i], &file) != 0 ||
            !(S_ISREG(file.st_mode) || (method->takes_debug_directories && S_ISDIR(file.st_mode))))
            return turn_away(request, EXIT_REFUSED, "a debug file must be a regular file");
    }
    hp_error *distrust = trust_admit(request);
    json_t *refusal = distrust ? turn_away(request, (int)distrust->code, distrust->message) : NULL;
    hp_ignore(distrust);
    return refusal;
}

static json_t *answer_call(worker *self, const call_method *method, json_t *parameters) {
    access_rights rights;
    call request = {.method = strrchr(method->name, '.') + 1,
                    .parameters = parameters,
                    .caller = self->caller,
                    .pid = call_pid(parameters),
                    .store = self->settings->store,
                    .is_private = self->settings->is_private,
                    .is_cancelled = is_cancelled,
                    .tally = on_tally,
                    .announce = on_step};
    access_decide(self->replies.fd, self->caller, &rights);
    json_t *refusal = admit(self, method, &request, &rights);
    if (refusal)
        return refusal;
    /* The replies of the other methods have fields that cannot be left out. */
    self->replies.may_stream = self->wants_more && method->effect != CALL_READS;
    self->used_store = method->effect == CALL_CHANGES_STORE || expiry_is_wanted(&request);
    request.options.owner = rights.is_restricted ? &rights.owner : NULL;
    return run_method(self, method, &request);
}

static json_t *no_such_method(const char *name) {
    char interface[256];
    const char *dot = strrchr(name, '.');
    snprintf(interface, sizeof interface, "%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)),
             name);
    return proto_interface_text(interface, strlen(interface))
               ? call_service_error("MethodNotFound", "method", name)
               : call_service_error("InterfaceNotFound", "interface", interface);
}

static json_t *answer_message(worker *self, json_t *message) {
    const char *name = call_string(message, "method");
    json_t *parameters = json_object_get(message, "parameters");
    self->replies.is_oneway = call_flag(message, "oneway");
    self->wants_more = call_flag(message, "more") && !self->replies.is_oneway;
    if (self->replies.is_oneway)
        watchdog_note_reply_settled();
    if (!name)
        return call_invalid_parameter("method");
    const call_method *method = methods_find(name);
    if (!method)
        return no_such_method(name);
    char room[PROTO_FIELD_NAME_SIZE];
    const char *invalid = methods_check(method, parameters, room);
    return invalid ? call_invalid_parameter(invalid) : answer_call(self, method, parameters);
}

/* A worker soon exits, and memory that it gave back earlier would have to be faulted in again. Only
 * large blocks are mapped by themselves, so that they can still grow without a copy. */
static void keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_TOP_PAD, 1 << 20);
}

int worker_run(int fd, const call_peer *caller, proto_inbox *inbox,
               const worker_settings *settings) {
    worker self = {.replies.fd = fd, .caller = caller, .inbox = inbox, .settings = settings};
    alarm(options_deadline(&(hotpatch_options){0}));
    keep_freed_memory();
    json_error_t problem;
    json_t *message = json_loads(inbox->bytes, JSON_REJECT_DUPLICATES, &problem);
    json_t *reply = message
                        ? answer_message(&self, message)
                        : call_error(EXIT_REFUSED, "the message is malformed JSON at byte %d: %s",
                                     problem.position, problem.text);
    json_decref(message);
    if (!reply)
        reply = proto_error(EXIT_FAILED, "the worker ran out of memory");
    bool is_answered = replies_finish(&self.replies, reply);
    return (is_answered ? 0 : WORKER_HUNG_UP) | (self.used_store ? WORKER_USED_STORE : 0);
}
