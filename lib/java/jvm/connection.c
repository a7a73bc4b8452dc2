/* The agent's file and our socket are created in the JVM's own file system under random names, and
 * removed once the agent has connected. Later commands ask the JVM to load the same path again:
 * ld.so knows that name already, so it calls the loaded agent without opening the file. */
#include "java/jvm/connection.h"

#include "base/clock.h"
#include "base/debug.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <unistd.h>

#define AGENT_PREFIX ".hotpatch-agent-"
/* A commit may have to wait for a long garbage collection, and cannot be cancelled. */
#define COMMIT_TIMEOUT (120 * HP_SECOND)

extern const uint8_t hp_agent_image[];
extern const uint64_t hp_agent_image_size;

typedef struct {
    hp_agent *agent;
    const char *socket_name; /* in /tmp */
    int listener;
    const char *path; /* of the agent, as the JVM sees it */
    int directory;    /* to write the agent to; -1 if the JVM has it already */
    bool keeps_file;
} agent_loading;

typedef struct {
    uint64_t deadline;
    bool may_cancel;
} wait_limit;

hp_error *hp_agent_find(const hp_process *process, uint32_t version, hp_agent_state *state) {
    *state = (hp_agent_state){0};
    HP_EACH (mapping, &process->mappings) {
        HP_SCRATCH(scratch);
        uint64_t *words = NULL;
        size_t size = hp_min(2 * hp_page_size(), hp_size(mapping->range));
        if (!(mapping->protection & PROT_WRITE) || !strstr(mapping->path, "/" AGENT_PREFIX))
            continue;
        HP_NEW(&scratch, words, size / sizeof *words);
        size_t count = hp_read_some(process, mapping->range.start, words, size) / sizeof *words;
        for (size_t i = 0; i + 2 < count; i++) {
            if (words[i] != HP_AGENT_MAGIC ||
                words[i + 1] != mapping->range.start + i * sizeof *words)
                continue;
            if (words[i + 2] > HP_AGENT_VERSION)
                return hp_refuse(
                    "it has loaded the agent of a newer release; use a newer hotpatch");
            if (words[i + 2] == version && !state->ledger)
                HP_TRY(hp_read(process, words[i + 1], state, sizeof *state));
        }
    }
    state->path[sizeof state->path - 1] = 0;
    return NULL;
}

static hp_error *choose_directory(agent_loading *load, const char *tag) {
    static const char *const places[] = {"/tmp", "/var/tmp", "/dev/shm"};
    const hp_attachment *attachment = &load->agent->attachment;
    for (size_t i = 0; i < HP_COUNT(places); i++) {
        struct statvfs mount;
        load->directory = hp_open_directory_in_root(attachment->process, places[i]);
        if (load->directory < 0)
            continue;
        HP_TRY(hp_defer_close(attachment->arena, load->directory));
        load->path = hp_format(attachment->arena, "%s/" AGENT_PREFIX "%s.so", places[i], tag);
        if (fstatvfs(load->directory, &mount) == 0 && !(mount.f_flag & (ST_NOEXEC | ST_RDONLY)))
            return NULL;
    }
    return hp_refuse("the JVM has nowhere to load an agent from: its /tmp, /var/tmp and /dev/shm "
                     "are missing, read-only or noexec");
}

static hp_error *create_files(void *context) {
    agent_loading *load = context;
    const hp_attachment *attachment = &load->agent->attachment;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s",
                   attachment->tmp_directory, load->socket_name);
    if (bind(load->listener, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(load->listener, 1) != 0)
        return hp_fail_errno("cannot make a socket in the JVM's /tmp");
    if (load->directory < 0)
        return NULL;
    int fd = openat(load->directory, basename(load->path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    0500);
    errno = fd < 0 ? errno : ENOSPC; /* for a short write */
    hp_error *error =
        fd < 0 || write(fd, hp_agent_image, hp_agent_image_size) != (ssize_t)hp_agent_image_size
            ? hp_fail_errno("cannot write the agent to the JVM's %s", load->path)
            : NULL;
    if (fd >= 0)
        close(fd);
    return error;
}

static hp_error *remove_files(void *context) {
    const agent_loading *load = context;
    unlinkat(load->agent->attachment.tmp_directory, load->socket_name, 0);
    if (load->directory >= 0 && !load->keeps_file)
        unlinkat(load->directory, basename(load->path), 0);
    return NULL;
}

static hp_error *await(const hp_attachment *attachment, struct pollfd *fds, size_t count,
                       wait_limit limit) {
    const hotpatch_options *options = attachment->options;
    while (poll(fds, count, 50) <= 0) {
        if (hp_now() > limit.deadline)
            return hp_fail(HOTPATCH_BUSY, "the JVM did not answer in time");
        if (limit.may_cancel && options->progress && !options->progress(options->context, NULL))
            return hp_fail(HOTPATCH_FAILED, "cancelled");
    }
    return NULL;
}

static hp_error *transfer(const hp_agent *agent, int fd, const void *bytes, size_t size,
                          short direction, wait_limit limit) {
    for (size_t done = 0; done < size;) {
        HP_TRY(await(&agent->attachment, &(struct pollfd){fd, direction, 0}, 1, limit));
        char *at = (char *)bytes + done;
        ssize_t count = direction == POLLOUT ? send(fd, at, size - done, MSG_NOSIGNAL)
                                             : recv(fd, at, size - done, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            return hp_first_error(hp_process_check(agent->attachment.process),
                                  hp_fail(HOTPATCH_FAILED, "the JVM closed the connection"));
        done += count < 0 ? 0 : (size_t)count;
    }
    return NULL;
}

static bool uses_musl(const hp_program *program) {
    HP_EACH (module, &program->modules)
        if (module->is_interpreter && strstr(module->path, "musl"))
            return true;
    return false;
}

static hp_error *explain_refusal(agent_loading *load) {
    const hp_attachment *attachment = &load->agent->attachment;
    char reply[512] = "";
    hp_sleep(10 * HP_MS); /* the JVM writes its refusal in several pieces */
    HP_TRY(hp_process_check(attachment->process));
    ssize_t count = recv(load->agent->attach_socket, reply, sizeof reply - 1, 0);
    bool is_loaded = strstr(reply, hp_format(attachment->arena, "%d", HP_AGENT_TOO_EARLY)) &&
                     !strstr(reply, AGENT_PREFIX);
    load->keeps_file = is_loaded && uses_musl(attachment->vm->program);
    if (!is_loaded && !strstr(reply, "live phase"))
        return hp_refuse("the JVM did not load the agent: %s",
                         count > 0 ? reply + strspn(reply, "-0123456789\n") : "it hung up");
    hp_error *error = hp_fail(HOTPATCH_BUSY, "the JVM is still starting");
    error->errnum = error->errnum ? error->errnum : EAGAIN;
    return error;
}

static hp_error *load_and_accept(agent_loading *load) {
    hp_agent *agent = load->agent;
    hp_attachment *attachment = &agent->attachment;
    const char *words[] = {
        "1", "load", load->path, "true",
        hp_format(attachment->arena, "/tmp/%s:%s", load->socket_name, load->path)};
    const wait_limit limit = {attachment->deadline, .may_cancel = true};
    hp_buffer request = {.arena = attachment->arena};
    for (size_t i = 0; i < HP_COUNT(words); i++)
        hp_put(&request, words[i], strlen(words[i]) + 1);
    HP_TRY(hp_arena_check(attachment->arena));
    /* If the wait fails, the JVM may still open the file later. It is left in place then, so
     * that nobody can put other code under its name. */
    load->keeps_file = true;
    HP_TRY(transfer(agent, agent->attach_socket, request.bytes, request.size, POLLOUT, limit));
    struct pollfd fds[] = {{load->listener, POLLIN, 0}, {agent->attach_socket, POLLIN, 0}};
    HP_TRY(await(attachment, fds, HP_COUNT(fds), limit));
    /* musl, unlike glibc, opens the file again on each load, so there it has to stay. */
    load->keeps_file = fds[0].revents && uses_musl(attachment->vm->program);
    if (!fds[0].revents)
        return explain_refusal(load);
    agent->socket = accept4(load->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (agent->socket < 0)
        return hp_fail_errno("cannot accept the agent's connection");
    HP_TRY(hp_defer_close(attachment->arena, agent->socket));
    return hp_check_peer(attachment, agent->socket);
}

hp_error *hp_agent_connect(const hp_vm *vm, const hotpatch_options *options, hp_attach_mode mode,
                           uint32_t version, hp_agent **agent) {
    hp_arena *arena = vm->program->arena;
    hp_agent_state state;
    uint8_t random[8];
    agent_loading load = {.directory = -1};
    HP_NEW(arena, load.agent, 1);
    hp_attachment *attachment = &load.agent->attachment;
    HP_TRY(hp_attachment_open(vm, options, attachment));
    HP_TRY(hp_agent_find(attachment->process, version, &state));
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return hp_fail_errno("cannot get random bytes");
    const char *tag = hp_hex(arena, random, sizeof random, "");
    load.socket_name = hp_format(arena, ".hotpatch-socket-%s", tag);
    load.path = hp_format(arena, "%s", state.path);
    if (!*load.path && !hp_agent_image_size)
        return hp_refuse("this hotpatch was built without a JDK, so it has no agent to change Java "
                         "methods with\nInstall a JDK (default-jdk-headless on Debian, java-devel "
                         "on Fedora) or set JAVA_HOME, and build hotpatch again.");
    if (!*load.path)
        HP_TRY(choose_directory(&load, tag));
    hp_debug("the agent is %s %s", *state.path ? "loaded already, as" : "written to", load.path);
    load.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (load.listener < 0)
        return hp_fail_errno("cannot make a socket");
    HP_TRY(hp_defer_close(arena, load.listener));
    HP_TRY(hp_attach(attachment, mode, &load.agent->attach_socket));
    hp_error *error = hp_as_target(&attachment->credentials, create_files, &load);
    if (!error)
        error = load_and_accept(&load);
    HP_TRY(hp_first_error(error, hp_as_target(&attachment->credentials, remove_files, &load)));
    *agent = load.agent;
    return NULL;
}

void hp_agent_close(hp_agent *agent) {
    if (!agent)
        return;
    shutdown(agent->socket, SHUT_RDWR);
    poll(&(struct pollfd){agent->attach_socket, POLLRDHUP, 0}, 1, 1000);
}

hp_error *hp_agent_try(hp_agent *agent, hp_agent_message *message, hp_bytes payload,
                       hp_bytes *answer) {
    const hp_attachment *attachment = &agent->attachment;
    bool commits = message->code == HP_AGENT_COMMIT;
    wait_limit limit = {hp_now() + hp_max(attachment->options->timeout_ns, HP_SECOND),
                        .may_cancel = true};
    uint8_t *bytes = NULL;
    HP_TRY(hp_arena_check(attachment->arena));
    if (payload.size > HP_AGENT_MAX_PAYLOAD)
        return hp_refuse("the Java patches of one process may have %u MiB in all",
                         HP_AGENT_MAX_PAYLOAD >> 20);
    message->size = (uint32_t)payload.size;
    HP_TRY(transfer(agent, agent->socket, message, sizeof *message, POLLOUT, limit));
    HP_TRY(transfer(agent, agent->socket, payload.bytes, payload.size, POLLOUT, limit));
    if (commits)
        limit = (wait_limit){limit.deadline + COMMIT_TIMEOUT, .may_cancel = false};
    hp_error *error = transfer(agent, agent->socket, message, sizeof *message, POLLIN, limit);
    if (error && commits)
        return hp_explain(
            error, "the JVM had begun the change, and `verify` tells what state the process is in");
    HP_TRY(error);
    if (message->size > HP_AGENT_MAX_PAYLOAD)
        return hp_fail(HOTPATCH_FAILED, "the agent's reply is too large");
    HP_NEW(attachment->arena, bytes, message->size + (size_t)1);
    *answer = (hp_bytes){bytes, message->size};
    return transfer(agent, agent->socket, bytes, message->size, POLLIN, limit);
}

hp_error *hp_agent_ask(hp_agent *agent, hp_agent_message *message, hp_bytes payload,
                       hp_bytes *answer) {
    hp_bytes reply = {0};
    HP_TRY(hp_agent_try(agent, message, payload, &reply));
    if (answer)
        *answer = reply;
    return message->code ? hp_refuse("%.1000s", (const char *)reply.bytes) : NULL;
}
