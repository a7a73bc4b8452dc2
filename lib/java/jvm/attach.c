#include "java/jvm/attach.h"

#include "base/clock.h"
#include "base/debug.h"
#include "trace/borrow.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct {
    hp_attachment *attachment;
    int socket;
    const char *trigger;
    bool made_trigger;
} attach_attempt;

static bool has_flag_on(const hp_vm *vm, const char *name) {
    bool value = false;
    return hp_vm_flag(vm, name, &value) && value;
}

static bool has_flag_off(const hp_vm *vm, const char *name) {
    bool value = false;
    return hp_vm_flag(vm, name, &value) && !value;
}

hp_error *hp_attachment_open(const hp_vm *vm, const hotpatch_options *options,
                             hp_attachment *attachment) {
    hp_process *process = vm->program->process;
    *attachment = (hp_attachment){vm, process, process->arena, options,
                                  .deadline = hp_now() + hp_max(options->timeout_ns, HP_SECOND)};
    if (has_flag_on(vm, "DisableAttachMechanism"))
        return hp_refuse(
            "the JVM runs with -XX:+DisableAttachMechanism, so its Java methods cannot be changed");
    if (!has_flag_off(vm, "DisableAttachMechanism"))
        return hp_refuse("the JVM's flags cannot be read: hotpatch needs HotSpot 11 or later, and "
                         "cannot change Java 8");
    /* JDK 17 has this flag, and loads agents in spite of it. */
    if (has_flag_off(vm, "EnableDynamicAgentLoading"))
        return hp_refuse("the JVM runs with -XX:-EnableDynamicAgentLoading, so its Java methods "
                         "cannot be changed");
    HP_TRY(hp_credentials_of(process, &attachment->credentials));
    attachment->tmp_directory = hp_open_directory_in_root(process, "/tmp");
    if (attachment->tmp_directory < 0)
        return hp_refuse("the JVM has no /tmp, which attaching to it takes");
    return hp_defer_close(process->arena, attachment->tmp_directory);
}

hp_error *hp_check_peer(const hp_attachment *attachment, int socket) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return hp_fail_errno("cannot tell who answers for the JVM");
    return peer.pid == attachment->process->pid
               ? NULL
               : hp_refuse("process %d answers in the JVM's place, in its /tmp", peer.pid);
}

/* Leaves the socket at -1 while nobody listens. */
static hp_error *try_to_connect(void *context) {
    attach_attempt *attempt = context;
    const hp_attachment *attachment = attempt->attachment;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[32];
    (void)snprintf(name, sizeof name, ".java_pid%d", attachment->credentials.own_pid);
    int node = openat(attachment->tmp_directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (node < 0)
        return NULL;
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", node);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        attempt->socket = fd;
    else if (fd >= 0)
        close(fd);
    close(node);
    return attempt->socket < 0 ? NULL : hp_defer_close(attachment->arena, fd);
}

/* With .attach_pidPID in its /tmp, SIGQUIT makes a JVM start its attach listener. */
static hp_error *create_trigger(void *context) {
    attach_attempt *attempt = context;
    attempt->made_trigger =
        mknodat(attempt->attachment->tmp_directory, attempt->trigger, S_IFREG | S_IRUSR, 0) == 0;
    struct stat status;
    if (attempt->made_trigger)
        return NULL;
    if (errno != EEXIST)
        return hp_refuse("the JVM cannot write to its /tmp, which attaching to it takes: %s",
                         strerror(errno));
    /* The JVM ignores a trigger file that another user owns, and would answer SIGQUIT with a
     * thread dump. */
    if (fstatat(attempt->attachment->tmp_directory, attempt->trigger, &status,
                AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_uid != geteuid())
        return hp_refuse("another user's /tmp/%s is in the way of attaching", attempt->trigger);
    return NULL;
}

static hp_error *remove_trigger(void *context) {
    const attach_attempt *attempt = context;
    unlinkat(attempt->attachment->tmp_directory, attempt->trigger, 0);
    return NULL;
}

hp_error *hp_jvm_has_thread(const hp_process *process, const char *name, bool *found) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    HP_TRY(hp_list_threads(process, &scratch, &ids));
    for (size_t i = 0; !*found && i < ids.count; i++)
        *found = strcmp(hp_thread_name(process, ids.items[i]), name) == 0;
    return NULL;
}

static hp_error *read_quit_handler(hp_attachment *attachment, uint64_t *handler) {
    hp_process *process = attachment->process;
    hp_ranges spare = {0};
    hp_ranges stale = {0};
    uint64_t slot = 0;
    hp_thread thread;
    int64_t result = 0;
    HP_TRY(hp_spare_code(attachment->vm->program, &spare));
    HP_TRY(hp_find_stub_slots(process, &spare, &slot, &stale));
    if (!slot)
        return hp_refuse("the process has no spare executable bytes for the first stub");
    HP_TRY(hp_borrow(process, NULL, NULL, attachment->deadline, &thread));
    uint64_t action = hp_below_stack(&thread.registers, sizeof(struct sigaction));
    const hp_syscall query = {SYS_rt_sigaction, {SIGQUIT, 0, action, sizeof(uint64_t)}};
    hp_error *error = hp_run_syscalls(process, &thread, slot, &query, 1, &result);
    if (!error && result == 0)
        error = hp_read(process, action, handler, sizeof *handler);
    hp_thread_release(process, &thread, hp_now() + HP_SECOND);
    return error;
}

/* SIGQUIT ends a process without a handler, and a program's own handler often exits too. So
 * the handler must be known to be HotSpot's. */
static hp_error *check_quit_is_safe(hp_attachment *attachment) {
    bool is_running = false;
    uint64_t handler = 0;
    HP_TRY(hp_jvm_has_thread(attachment->process, "Signal Dispatch", &is_running));
    if (has_flag_on(attachment->vm, "ReduceSignalUsage"))
        return hp_refuse(
            "the JVM runs with -Xrs and its attach socket is gone, so nothing can reach it");
    if (!is_running)
        return hp_refuse("the process has loaded HotSpot, but no JVM is running in it yet");
    HP_TRY(read_quit_handler(attachment, &handler));
    if (!hp_contains(attachment->vm->library->range, handler))
        return hp_refuse("the program has taken SIGQUIT from its JVM, which attaching needs; start "
                         "it with -XX:+StartAttachListener");
    return NULL;
}

static hp_error *start_listener(attach_attempt *attempt) {
    hp_attachment *attachment = attempt->attachment;
    const hotpatch_options *options = attachment->options;
    if (syscall(SYS_pidfd_send_signal, attachment->process->pidfd, SIGQUIT, NULL, 0) != 0)
        return hp_fail_errno("cannot signal the JVM");
    for (uint64_t delay = 200 * HP_US; attempt->socket < 0; delay = hp_min(delay * 2, 10 * HP_MS)) {
        HP_TRY(hp_process_check(attachment->process));
        if (hp_now() > attachment->deadline)
            return hp_fail(HOTPATCH_BUSY, "the JVM did not start its attach thread in time");
        if (options->progress && !options->progress(options->context, NULL))
            return hp_fail(HOTPATCH_FAILED, "cancelled");
        hp_sleep(delay);
        HP_TRY(hp_as_target(&attachment->credentials, try_to_connect, attempt));
    }
    return NULL;
}

hp_error *hp_attach(hp_attachment *attachment, hp_attach_mode mode, int *socket) {
    const hp_credentials *credentials = &attachment->credentials;
    attach_attempt attempt = {
        attachment, .socket = -1,
        .trigger = hp_format(attachment->arena, ".attach_pid%d", credentials->own_pid)};
    if (hp_thread_run_state(attachment->process, attachment->process->live_thread) == 'T')
        return hp_fail(HOTPATCH_BUSY,
                       "the JVM is stopped, and only it can change or check its Java methods");
    HP_TRY(hp_as_target(credentials, try_to_connect, &attempt));
    hp_debug("the JVM's attach listener is %s", attempt.socket < 0 ? "not running" : "running");
    if (attempt.socket < 0 && mode == HP_ATTACH_IF_LISTENING)
        return hp_fail(HOTPATCH_BUSY,
                       "the JVM's attach socket is gone; `verify` with its PID brings that back");
    if (attempt.socket < 0) {
        HP_TRY(check_quit_is_safe(attachment));
        hp_debug("HotSpot handles SIGQUIT, which is sent to start the listener");
        HP_TRY(hp_as_target(credentials, create_trigger, &attempt));
        hp_error *error = start_listener(&attempt);
        if (attempt.made_trigger)
            error = hp_first_error(error, hp_as_target(credentials, remove_trigger, &attempt));
        HP_TRY(error);
    }
    *socket = attempt.socket;
    return hp_check_peer(attachment, attempt.socket);
}
