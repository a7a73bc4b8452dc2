#include "java/attach.h"

#include "base/clock.h"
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
} knock;

static bool flag_is(const hp_vm *vm, const char *name, bool wanted) {
    bool value = false;
    return hp_vm_flag(vm, name, &value) && value == wanted;
}

hp_error *hp_attachment_open(const hp_vm *vm, const hotpatch_options *options,
                             hp_attachment *attachment) {
    hp_process *process = vm->program->process;
    *attachment = (hp_attachment){vm, process, process->arena, options,
                                  .deadline = hp_now() + hp_max(options->timeout_ns, HP_SECOND)};
    if (flag_is(vm, "DisableAttachMechanism", true))
        return hp_refuse(
            "the JVM runs with -XX:+DisableAttachMechanism, so its Java methods cannot be changed");
    if (!flag_is(vm, "DisableAttachMechanism", false))
        return hp_refuse("the JVM's flags cannot be read; it takes HotSpot 11 or later");
    /* JDK 17 has this flag, and loads agents in spite of it. */
    if (flag_is(vm, "EnableDynamicAgentLoading", false))
        return hp_refuse("the JVM runs with -XX:-EnableDynamicAgentLoading, so its Java methods "
                         "cannot be changed");
    HP_TRY(hp_identity_of(process, &attachment->identity));
    attachment->temporary = hp_open_directory_in_root(process, "/tmp");
    if (attachment->temporary < 0)
        return hp_refuse("the JVM has no /tmp, which attaching to it takes");
    return hp_defer_close(process->arena, attachment->temporary);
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
    knock *door = context;
    const hp_attachment *attachment = door->attachment;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[32];
    (void)snprintf(name, sizeof name, ".java_pid%d", attachment->identity.own_pid);
    int node = openat(attachment->temporary, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (node < 0)
        return NULL;
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", node);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        door->socket = fd;
    else if (fd >= 0)
        close(fd);
    close(node);
    return door->socket < 0 ? NULL : hp_defer_close(attachment->arena, fd);
}

static hp_error *leave_trigger(void *context) {
    knock *door = context;
    door->made_trigger =
        mknodat(door->attachment->temporary, door->trigger, S_IFREG | S_IRUSR, 0) == 0;
    struct stat status;
    if (door->made_trigger)
        return NULL;
    if (errno != EEXIST)
        return hp_refuse("the JVM cannot write to its /tmp, which attaching to it takes: %s",
                         strerror(errno));
    /* The JVM would take the signal for a wish to print its threads. */
    if (fstatat(door->attachment->temporary, door->trigger, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_uid != geteuid())
        return hp_refuse("another user's /tmp/%s is in the way of attaching", door->trigger);
    return NULL;
}

static hp_error *remove_trigger(void *context) {
    const knock *door = context;
    unlinkat(door->attachment->temporary, door->trigger, 0);
    return NULL;
}

static hp_error *has_dispatcher(const hp_process *process, bool *found) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    HP_TRY(hp_list_threads(process, &scratch, &ids));
    HP_EACH (id, &ids)
        *found = *found || strcmp(hp_thread_name(process, *id), "Signal Dispatch") == 0;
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
    HP_TRY(hp_survey_slots(process, &spare, &slot, &stale));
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

/* SIGQUIT ends a process that does not handle it, and many that do. */
static hp_error *check_quit_is_safe(hp_attachment *attachment) {
    bool is_running = false;
    uint64_t handler = 0;
    HP_TRY(has_dispatcher(attachment->process, &is_running));
    if (flag_is(attachment->vm, "ReduceSignalUsage", true))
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

static hp_error *start_listener(knock *door) {
    hp_attachment *attachment = door->attachment;
    const hotpatch_options *options = attachment->options;
    if (syscall(SYS_pidfd_send_signal, attachment->process->pidfd, SIGQUIT, NULL, 0) != 0)
        return hp_fail_errno("cannot signal the JVM");
    for (uint64_t nap = 200 * HP_US; door->socket < 0; nap = hp_min(nap * 2, 10 * HP_MS)) {
        HP_TRY(hp_process_check(attachment->process));
        if (hp_now() > attachment->deadline)
            return hp_fail(HOTPATCH_BUSY, "the JVM did not start its attach thread in time");
        if (options->progress && !options->progress(options->context, NULL))
            return hp_fail(HOTPATCH_FAILED, "cancelled");
        hp_sleep(nap);
        HP_TRY(hp_as_target(&attachment->identity, try_to_connect, door));
    }
    return NULL;
}

hp_error *hp_attach(hp_attachment *attachment, hp_attach_mode mode, int *socket) {
    const hp_identity *identity = &attachment->identity;
    knock door = {attachment, -1, hp_format(attachment->arena, ".attach_pid%d", identity->own_pid),
                  false};
    if (hp_thread_run_state(attachment->process, attachment->process->live_thread) == 'T')
        return hp_fail(HOTPATCH_BUSY,
                       "the JVM is stopped, and only it can change or check its Java methods");
    HP_TRY(hp_as_target(identity, try_to_connect, &door));
    if (door.socket < 0 && mode == HP_ATTACH_IF_LISTENING)
        return hp_fail(HOTPATCH_BUSY,
                       "the JVM's attach socket is gone; `verify` with its PID brings that back");
    if (door.socket < 0) {
        HP_TRY(check_quit_is_safe(attachment));
        HP_TRY(hp_as_target(identity, leave_trigger, &door));
        hp_error *error = start_listener(&door);
        if (door.made_trigger)
            error = hp_first_error(error, hp_as_target(identity, remove_trigger, &door));
        HP_TRY(error);
    }
    *socket = door.socket;
    return hp_check_peer(attachment, door.socket);
}
