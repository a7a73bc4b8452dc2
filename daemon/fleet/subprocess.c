#include "daemon/fleet/subprocess.h"

#include "daemon/verbose.h"
#include "proto/text.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    subprocess_work *work;
    void *context;
    int parent_end, child_end;
} subprocess_launch;

/* A decision travels as an array of one string, and every other message as an object. */
static void send_decision(void *context, const char *line) {
    const subprocess_launch *launch = context;
    json_t *message = json_pack("[o]", proto_string(line));
    proto_send(launch->child_end, message, NULL, 0, PROTO_NO_TIMEOUT);
    json_decref(message);
}

static int run_child(void *context) {
    subprocess_launch *launch = context;
    close(launch->parent_end);
    if (verbose_has_receiver())
        verbose_send_to(send_decision, launch);
    return launch->work(launch->context, launch->child_end);
}

bool subprocess_start(subprocess *self, subprocess_work *work, void *context) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    *self = (subprocess){.fd = ends[0]};
    bool has_started = watchdog_fork(&self->watchdog, run_child,
                                     &(subprocess_launch){work, context, ends[0], ends[1]});
    close(ends[1]);
    if (!has_started)
        close(ends[0]);
    return has_started;
}

bool subprocess_receive(subprocess *self, json_t *messages) {
    if (proto_receive(self->fd, &self->inbox) <= 0)
        return false;
    for (const char *text = NULL; (text = proto_peek(&self->inbox)); proto_consume(&self->inbox)) {
        json_t *message = json_loads(text, 0, NULL);
        const char *decision = json_string_value(json_array_get(message, 0));
        if (decision)
            verbose_relay(decision);
        else
            json_array_append(messages, message);
        json_decref(message);
    }
    return true;
}

int subprocess_reap(const subprocess *self) {
    int status = 0;
    waitpid(self->watchdog.pid, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

void subprocess_clear(subprocess *self) {
    watchdog_clear(&self->watchdog);
    proto_inbox_clear(&self->inbox);
    close(self->fd);
}
