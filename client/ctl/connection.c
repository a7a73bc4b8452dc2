#include "client/ctl/connection.h"

#include "client/ctl/output.h"
#include "client/ctl/targets.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOT_INTERRUPTED,
    CANCEL_IS_DUE,
    CANCEL_IS_SENT
};

static volatile sig_atomic_t interruption;

static json_t *trouble(int error, const char *what, const char *detail) {
    char text[PATH_MAX + 256];
    snprintf(text, sizeof text, "%s%s: %s", what, detail, strerror(error));
    return proto_error(error == EACCES || error == EPERM ? EXIT_DENIED : EXIT_FAILED, text);
}

static int spawn_daemon(int fd, pid_t *pid) {
    static const char name[] = "hotpatchd";
    char beside[PATH_MAX + sizeof name] = "";
    char *slash = readlink("/proc/self/exe", beside, PATH_MAX) > 0 ? strrchr(beside, '/') : NULL;
    if (slash)
        memcpy(slash + 1, name, sizeof name);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    /* In a process group of its own, Ctrl-C and Ctrl-Z do not reach it while it holds threads. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {(char[]){"hotpatchd"}, (char[]){"--private"}, NULL};
    int error = posix_spawnp(pid, slash && access(beside, X_OK) == 0 ? beside : name, &actions,
                             &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static json_t *start_private(connection *link) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return trouble(errno, "cannot make a socket pair", "");
    link->fd = ends[0];
    int error = spawn_daemon(ends[1], &link->private_daemon);
    close(ends[1]);
    return error ? trouble(error, "no daemon is running, and hotpatchd cannot be started", "")
                 : NULL;
}

json_t *connection_open(connection *link, const char *socket_path) {
    const char *named = socket_path ? socket_path : getenv("HOTPATCH_SOCKET");
    const char *path = named && *named ? named : PROTO_DEFAULT_SOCKET;
    struct sockaddr_un address;
    *link = (connection){.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (link->fd >= 0 && proto_socket_address(path, &address) &&
        connect(link->fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return NULL;
    int error = errno;
    if (link->fd < 0 || path == named || (error != ENOENT && error != ECONNREFUSED))
        return trouble(error, "cannot connect to ", path);
    close(link->fd);
    link->fd = -1;
    return start_private(link);
}

static void on_interrupt(int signal) {
    (void)signal;
    interruption = CANCEL_IS_DUE;
}

/* Prints the reply's decisions and removes them, so that --verbose does not change --json. */
static void print_decisions(json_t *reply) {
    json_t *parameters = json_object_get(reply, "parameters");
    const json_t *lines = json_object_get(parameters, "decisions");
    if (lines)
        targets_show_progress(NULL);
    for (size_t i = 0; i < json_array_size(lines); i++)
        output_remark("debug: ", json_string_value(json_array_get(lines, i)));
    json_object_del(parameters, "decisions");
}

static json_t *await_reply(connection *link, const sigset_t *open_mask) {
    while (!proto_peek(&link->inbox)) {
        struct pollfd readable = {.fd = link->fd, .events = POLLIN};
        if (interruption == CANCEL_IS_DUE) {
            json_t *cancel = json_pack("{s:s,s:b}", "method", PROTO_CANCEL, "oneway", true);
            proto_send(link->fd, cancel, NULL, 0, PROTO_NO_TIMEOUT);
            json_decref(cancel);
            interruption = CANCEL_IS_SENT;
        }
        if (ppoll(&readable, 1, NULL, open_mask) > 0 && proto_receive(link->fd, &link->inbox) <= 0)
            return proto_error(EXIT_FAILED,
                               "the daemon went away without an answer; `hotpatchctl verify` "
                               "tells what state the process is in");
    }
    json_t *reply = json_loads(link->inbox.bytes, 0, NULL);
    proto_consume(&link->inbox);
    print_decisions(reply);
    return reply ? reply : proto_error(EXIT_FAILED, "the daemon's answer is not JSON");
}

static bool is_verbose(const json_t *parameters) {
    return json_object_get(json_object_get(parameters, "options"), "verbose");
}

static json_t *exchange(connection *link, const command *request, json_t *parameters) {
    sigset_t interrupt;
    sigset_t open_mask;
    sigemptyset(&interrupt);
    if (request->done) {
        sigaddset(&interrupt, SIGINT);
        sigaction(SIGINT,
                  &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND},
                  NULL);
    }
    sigprocmask(SIG_BLOCK, &interrupt, &open_mask);
    bool shows_progress = request->done && !request->wants_json && isatty(STDERR_FILENO);
    bool shows_steps = !request->wants_json && strcmp(request->method, "Upgrade") == 0;
    json_t *message = json_pack(
        "{s:s+,s:O,s:b}", "method", PROTO_INTERFACE ".", request->method, "parameters", parameters,
        "more", shows_progress || shows_steps || (request->done && is_verbose(parameters)));
    /* If it cannot be sent, the daemon may still have said why. */
    if (!proto_send(link->fd, message, request->debug_files, request->debug_file_count,
                    PROTO_NO_TIMEOUT))
        shutdown(link->fd, SHUT_WR);
    json_decref(message);
    json_t *reply = await_reply(link, &open_mask);
    for (bool has_said_why = false; json_is_true(json_object_get(reply, "continues"));) {
        const json_t *news = json_object_get(reply, "parameters");
        if (shows_steps && json_object_get(news, "step"))
            output_remark("", text_of(news, "step"));
        if (shows_progress && json_object_get(news, "progress"))
            targets_show_progress(json_object_get(news, "progress"));
        if (shows_progress && json_object_get(news, "waiting") && !has_said_why) {
            output_remark("waiting: ", text_of(news, "waiting"));
            has_said_why = true;
        }
        json_decref(reply);
        reply = await_reply(link, &open_mask);
    }
    targets_show_progress(NULL);
    sigprocmask(SIG_SETMASK, &open_mask, NULL);
    return reply;
}

/* A daemon of the first release knows no `verbose`, and some of its methods take no `options`. It
 * rejects such a call before doing anything. Returns whether the cause could be removed. */
static bool drop_rejected_option(const json_t *reply, json_t *parameters) {
    const char *rejected = text_of(json_object_get(reply, "parameters"), "parameter");
    json_t *options = json_object_get(parameters, "options");
    /* Such a daemon has no keys either. */
    if (strcmp(rejected, "signature") == 0)
        return json_object_del(parameters, rejected) == 0;
    bool is_dropped =
        (strcmp(rejected, "verbose") == 0 && json_object_del(options, rejected) == 0) ||
        (strcmp(rejected, "options") == 0 && json_object_del(parameters, rejected) == 0);
    if (is_dropped)
        output_remark("note: ", strcmp(rejected, "verbose") == 0
                                    ? "the daemon is too old for --verbose; restart it"
                                    : "the daemon is too old for --verbose or --timeout on this "
                                      "command; restart it");
    return is_dropped;
}

json_t *connection_call(connection *link, const command *request, json_t *parameters) {
    json_t *reply = exchange(link, request, parameters);
    if (interruption != NOT_INTERRUPTED || !drop_rejected_option(reply, parameters))
        return reply;
    json_decref(reply);
    return exchange(link, request, parameters);
}

void connection_close(connection *link) {
    proto_inbox_clear(&link->inbox);
    if (link->fd >= 0)
        close(link->fd);
    if (link->private_daemon)
        waitpid(link->private_daemon, NULL, 0);
}
