/* Threads that put questions to a server, and check every answer. */
#include "tests/wild/wild.h"

#include <fcntl.h>
#include <netinet/in.h>

static int try_port(int port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

child connect_to_port(int port) {
    int fd = -1;
    AWAIT((fd = try_port(port)) >= 0);
    return (child){0, fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w"), fdopen(fd, "r")};
}

static void read_line(client *self, const exchange *question, char *line) {
    if (!fgets(line, MAX_LINE, self->link.output))
        ck_abort_msg("%s gave no answer to %s%s", self->program->title, question->request,
                     shell(0, "tail -n 20 server.log"));
    line[strcspn(line, "\r\n")] = 0;
}

/* Check's assertions write to a file even when they hold, which is too slow for this loop. */
static void ask_one(client *self) {
    exchange question = {.id = self->id, .number = self->answers + 1};
    char line[MAX_LINE] = "a header";
    self->program->pose(&question);
    fputs(question.request, self->link.input);
    fflush(self->link.input);
    while (self->program->speaks_http && *line)
        read_line(self, &question, line);
    read_line(self, &question, line);
    if (strcmp(line, question.answer) != 0)
        ck_abort_msg("%s answered \"%s\", not \"%s\", to %s", self->program->title, line,
                     question.answer, question.request);
    self->answers++;
}

static void *keep_asking(void *context) {
    client *self = context;
    for (;;) {
        while (self->state == STATE_IDLE && sem_wait(&self->permits) != 0) {
        }
        if (self->must_stop)
            return NULL;
        ask_one(self);
    }
}

void start_clients(clients *group, const server *target, load_state state) {
    const program *subject = target->program;
    group->count = subject->has_one_client ? 1 : MAX_CLIENTS;
    for (int id = 0; id < (int)group->count; id++) {
        client *next = &group->each[id];
        *next = (client){.program = subject, .state = state, .id = id};
        next->link =
            subject->connect ? subject->connect(target, id) : connect_to_port(target->port);
        sem_init(&next->permits, 0, 0);
        ck_assert_int_eq(pthread_create(&next->thread, NULL, keep_asking, next), 0);
    }
    await_answers(group);
}

void await_answers(clients *group) {
    for (size_t i = 0; i < group->count; i++) {
        client *each = &group->each[i];
        /* Under load, the next answer may be to a question that was asked before this call. */
        long wanted = each->answers + (each->state == STATE_LOADED ? 2 : 1);
        sem_post(&each->permits);
        AWAIT(each->answers >= wanted);
    }
}

long stop_clients(clients *group) {
    long answers = 0;
    for (size_t i = 0; i < group->count; i++) {
        client *each = &group->each[i];
        each->must_stop = true;
        sem_post(&each->permits);
        ck_assert_int_eq(pthread_join(each->thread, NULL), 0);
        answers += each->answers;
        if (each->link.pid) {
            ck_assert_int_eq(finish(&each->link, NULL), 0);
        } else {
            fclose(each->link.input);
            fclose(each->link.output);
        }
    }
    return answers;
}
