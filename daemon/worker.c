#include "daemon/worker.h"

#include "daemon/call.h"
#include "daemon/exposure.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/symbol_directory.h"
#include "daemon/targets.h"
#include "proto/text.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

enum {
    REPLY_PATIENCE_MS = 10000,
    TALLY_INTERVAL_MS = 100
};

typedef struct {
    int fd;
    const access_caller *caller;
    proto_inbox *inbox;
    const worker_settings *settings;
    bool wants_more, is_oneway, used_store;
    bool is_crowd; /* its targets have workers of their own, and those keep quiet */
    int64_t next_progress_ms;
} client;

static bool has_cancelled(const client *peer) {
    const proto_inbox *inbox = peer->inbox;
    struct pollfd state = {.fd = peer->fd, .events = POLLIN};
    char next[256];
    if (memmem(inbox->bytes + inbox->searched, inbox->size - inbox->searched, PROTO_CANCEL,
               strlen(PROTO_CANCEL)))
        return true;
    if (poll(&state, 1, 0) <= 0)
        return false;
    ssize_t count = recv(peer->fd, next, sizeof next, MSG_PEEK | MSG_DONTWAIT);
    return (state.revents & POLLHUP && !peer->is_oneway) ||
           (count > 0 && memmem(next, (size_t)count, PROTO_CANCEL, strlen(PROTO_CANCEL)));
}

void worker_take_priority(void) {
    setpriority(PRIO_PROCESS, 0, -20);
}

/* Takes the parameters. A client that does not read holds nothing up. */
static void send_progress(client *peer, json_t *parameters, int64_t interval_ms) {
    json_t *reply = json_pack("{s:b,s:o}", "continues", true, "parameters", parameters);
    if (peer->wants_more && exposure_now_ms() >= peer->next_progress_ms &&
        poll(&(struct pollfd){.fd = peer->fd, .events = POLLOUT}, 1, 0) > 0) {
        proto_send(peer->fd, reply, NULL, 0, REPLY_PATIENCE_MS);
        peer->next_progress_ms = exposure_now_ms() + interval_ms;
    }
    json_decref(reply);
}

static bool on_progress(void *context, const char *obstacle) {
    client *peer = context;
    worker_take_priority();
    if (obstacle && !peer->is_crowd)
        send_progress(peer, json_pack("{s:o}", "waiting", proto_string(obstacle)), 1000);
    return !has_cancelled(peer);
}

static bool on_tally(void *context, size_t done, size_t total) {
    client *peer = context;
    peer->is_crowd = true;
    send_progress(peer,
                  json_pack("{s:{s:I,s:I}}", "progress", "done", (json_int_t)done, "total",
                            (json_int_t)total),
                  TALLY_INTERVAL_MS);
    return !has_cancelled(peer);
}

static json_t *answer_with_options(client *peer, const call_method *method, call *request) {
    hotpatch_options *options = &request->options;
    if (!options_read(json_object_get(request->parameters, "options"), options))
        return NULL;
    options->debug_files = peer->inbox->descriptors;
    options->debug_file_count = peer->inbox->descriptor_count;
    options->symbol_directory = strcmp(request->method, "Apply") == 0 ? symbol_directory() : NULL;
    options->progress = on_progress;
    options->context = peer;
    alarm(options_deadline(options));
    hotpatch_error *error = hotpatch_new(options, &request->handle);
    json_t *reply = NULL;
    if (!error)
        reply = !request->pid && targets_count_ways(request->parameters)
                    ? targets_answer(method, request)
                    : method->answer(request);
    hotpatch_error_free(error);
#ifdef __SANITIZE_ADDRESS__ /* elsewhere the exit does it sooner */
    hotpatch_free(request->handle);
#endif
    options_clear(options);
    return reply;
}

static json_t *turn_away(const call *request, int code, const char *why) {
    log_outcome(LOG_WARNING, &(log_request){request->caller, request->method, request->pid,
                                            .patch = call_string(request->parameters, "name"),
                                            .result = code == EXIT_DENIED ? "denied" : "refused",
                                            .detail = why});
    return proto_error(code, why);
}

static json_t *admit(client *peer, const call_method *method, json_t *parameters) {
    access_rights rights;
    call request = {strrchr(method->name, '.') + 1,
                    parameters,
                    peer->caller,
                    .pid = call_pid(parameters),
                    .store = peer->settings->store,
                    .is_private = peer->settings->is_private,
                    .tally = on_tally};
    bool takes_targets = strstr(method->parameters, "pid:") != NULL;
    bool is_about_store = method->audience >= CALL_READS_STORE;
    int ways = targets_count_ways(parameters);
    if (takes_targets && ways != 1 && (ways || strcmp(request.method, "List") != 0))
        return call_service_error("InvalidParameter", "parameter", "pid");
    access_decide(peer->fd, peer->caller, &rights);
    if (rights.denial && method->audience != CALL_PUBLIC)
        return turn_away(&request, EXIT_DENIED, rights.denial);
    if (is_about_store && rights.is_restricted)
        return turn_away(&request, EXIT_DENIED,
                         "installed patches concern every user's processes, so they are for root");
    if ((takes_targets || is_about_store) && !peer->caller->shares_pid_namespace)
        return turn_away(&request, EXIT_DENIED,
                         "the caller is in another PID namespace than the daemon, "
                         "where process IDs mean other processes");
    if (request.pid == getppid() && strstr(method->parameters, "name:"))
        return turn_away(&request, EXIT_REFUSED,
                         "that is the daemon itself; restart it instead, which no patch minds");
    for (size_t i = 0; i < peer->inbox->descriptor_count; i++) {
        struct stat file;
        if (fstat(peer->inbox->descriptors[i], &file) != 0 || !S_ISREG(file.st_mode))
            return turn_away(&request, EXIT_REFUSED, "a debug file must be a regular file");
    }
    peer->wants_more = peer->wants_more && strstr(method->parameters, "name:");
    peer->used_store = method->audience == CALL_WRITES_STORE;
    request.options.owner = rights.is_restricted ? &rights.owner : NULL;
    return answer_with_options(peer, method, &request);
}

static json_t *no_such_method(const char *name) {
    char interface[256];
    const char *dot = strrchr(name, '.');
    snprintf(interface, sizeof interface, "%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)),
             name);
    if (strcmp(interface, PROTO_INTERFACE) == 0 || strcmp(interface, "org.varlink.service") == 0)
        return call_service_error("MethodNotFound", "method", name);
    return call_service_error("InterfaceNotFound", "interface", interface);
}

static json_t *answer(client *peer, json_t *message) {
    const char *name = call_string(message, "method");
    json_t *parameters = json_object_get(message, "parameters");
    peer->is_oneway = call_flag(message, "oneway");
    peer->wants_more = call_flag(message, "more") && !peer->is_oneway;
    if (!name)
        return call_service_error("InvalidParameter", "parameter", "method");
    const call_method *method = call_find_method(name);
    if (!method)
        return no_such_method(name);
    char room[32];
    const char *invalid =
        parameters && !json_is_object(parameters) && !json_is_null(parameters)
            ? "parameters"
            : call_check_parameters(method->parameters, parameters, room, sizeof room);
    return invalid ? call_service_error("InvalidParameter", "parameter", invalid)
                   : admit(peer, method, parameters);
}

void worker_run(int fd, const access_caller *caller, proto_inbox *inbox,
                const worker_settings *settings) {
    client peer = {fd, caller, inbox, .settings = settings};
    alarm(options_deadline(&(hotpatch_options){0}));
    json_error_t problem;
    json_t *message = json_loads(inbox->bytes, JSON_REJECT_DUPLICATES, &problem);
    json_t *reply = NULL;
    if (message) {
        reply = answer(&peer, message);
    } else {
        char text[sizeof problem.text + 64];
        snprintf(text, sizeof text, "the message is malformed JSON at byte %d: %s",
                 problem.position, problem.text);
        reply = proto_error(EXIT_REFUSED, text);
    }
    if (!reply)
        reply = proto_error(EXIT_FAILED, "the worker ran out of memory");
    bool is_answered = peer.is_oneway || proto_send(fd, reply, NULL, 0, REPLY_PATIENCE_MS);
    _exit((is_answered ? 0 : WORKER_HUNG_UP) | (peer.used_store ? WORKER_USED_STORE : 0));
}
