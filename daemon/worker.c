#include "daemon/worker.h"

#include "daemon/call.h"
#include "daemon/log.h"
#include "daemon/symbol_directory.h"
#include "proto/text.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

enum {
    REPLY_PATIENCE_MS = 10000,
    /* On top of the waits that the caller asked for: reading large debug files takes a while. */
    DEADLINE_SECONDS = 300,
};

typedef struct {
    int fd;
    const access_caller *caller;
    proto_inbox *inbox;
    bool wants_more, is_oneway;
    time_t last_progress;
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

static bool on_progress(void *context, const char *obstacle) {
    client *peer = context;
    struct pollfd writable = {.fd = peer->fd, .events = POLLOUT};
    /* The threads that we release must not keep us from releasing the rest. Planning, which can
     * take long, is over by the time that a change reports progress. */
    setpriority(PRIO_PROCESS, 0, -20);
    if (obstacle && peer->wants_more && peer->last_progress != time(NULL) &&
        poll(&writable, 1, 0) > 0) {
        json_t *reply = json_pack("{s:b,s:{s:o}}", "continues", true, "parameters", "waiting",
                                  proto_string(obstacle));
        proto_send(peer->fd, reply, NULL, 0, REPLY_PATIENCE_MS);
        json_decref(reply);
        peer->last_progress = time(NULL);
    }
    return !has_cancelled(peer);
}

/* To the library 0 means the default, and to a caller no wait at all. */
static uint64_t nanoseconds(const json_t *options, const char *key) {
    const json_t *seconds = json_object_get(options, key);
    return json_is_number(seconds) ? (uint64_t)(json_number_value(seconds) * 1e9) | 1 : 0;
}

static json_t *answer_with_options(client *peer, const call_method *method, call *request) {
    const json_t *given = json_object_get(request->parameters, "options");
    const json_t *off_stack = json_object_get(given, "offStack");
    const char **names = calloc(json_array_size(off_stack) + 1, sizeof *names);
    if (!names)
        return NULL;
    for (size_t i = 0; i < json_array_size(off_stack); i++)
        names[i] = json_string_value(json_array_get(off_stack, i));
    request->options = (hotpatch_options){
        .size = sizeof request->options,
        .timeout_ns = nanoseconds(given, "timeoutSeconds"),
        .max_pause_ns = nanoseconds(given, "maxPauseSeconds"),
        .dry_run = call_flag(given, "dryRun"),
        .immediate = call_flag(given, "immediate"),
        .replace = call_flag(given, "replace"),
        .allow_copies = call_flag(given, "allowCopies"),
        .allow_folded = call_flag(given, "allowFolded"),
        .keep_drifted = call_flag(given, "keepDrifted"),
        .ignore_seccomp = call_flag(given, "ignoreSeccomp"),
        .off_stack = names,
        .off_stack_count = json_array_size(off_stack),
        .debug_files = peer->inbox->descriptors,
        .debug_file_count = peer->inbox->descriptor_count,
        .symbol_directory = strcmp(request->method, "Apply") == 0 ? symbol_directory() : NULL,
        .owner = request->options.owner,
        .progress = on_progress,
        .context = peer,
    };
    alarm(DEADLINE_SECONDS + (unsigned)(8 * (request->options.timeout_ns / 1000000000)));
    hotpatch_error *error = hotpatch_new(&request->options, &request->handle);
    json_t *reply = error ? NULL : method->answer(request);
    hotpatch_error_free(error);
    hotpatch_free(request->handle);
    free(names);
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
    call request = {strrchr(method->name, '.') + 1, parameters, peer->caller,
                    .pid = (pid_t)json_integer_value(json_object_get(parameters, "pid"))};
    access_decide(peer->fd, peer->caller, &rights);
    if (rights.denial && !method->is_public)
        return turn_away(&request, EXIT_DENIED, rights.denial);
    if (strstr(method->parameters, "pid:") && !peer->caller->shares_pid_namespace)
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

void worker_run(int fd, const access_caller *caller, proto_inbox *inbox) {
    client peer = {fd, caller, inbox, .last_progress = 0};
    alarm(DEADLINE_SECONDS);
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
    _exit(peer.is_oneway || proto_send(fd, reply, NULL, 0, REPLY_PATIENCE_MS) ? 0 : 1);
}
