#include "daemon/child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

bool child_fork(child *made) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t pid = fork();
    *made = (child){.pid = pid, .fd = ends[pid == 0]};
    close(ends[pid != 0]);
    if (pid < 0)
        close(made->fd);
    return pid >= 0;
}

bool child_receive(child *self, json_t *messages) {
    if (proto_receive(self->fd, &self->inbox) <= 0)
        return false;
    for (const char *text = NULL; (text = proto_peek(&self->inbox)); proto_consume(&self->inbox))
        json_array_append_new(messages, json_loads(text, 0, NULL));
    return true;
}

static void hang_up(child *self) {
    proto_inbox_clear(&self->inbox);
    close(self->fd);
}

int child_reap(child *self) {
    int status = 0;
    hang_up(self);
    waitpid(self->pid, &status, 0);
    return status;
}

void child_abandon(child *self) {
    kill(self->pid, SIGKILL);
    hang_up(self);
}
