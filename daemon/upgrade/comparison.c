#include "daemon/upgrade/comparison.h"

#include "base/clock.h"
#include "daemon/fleet/subprocess.h"
#include "daemon/options.h"
#include "daemon/upgrade/inputs.h"
#include "daemon/verbose.h"
#include "proto/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REASONS = 12
};

typedef struct {
    const call *request;
    pid_t pid;
    const char *key;
} comparison;

/* Each is first moved out of the way, since it may have a number that another is to get. */
static bool arrange_descriptors(int socket, const comparer_inputs *inputs) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int wanted[COMPARER_FIRST_FILE + COMPARER_MAX_FILES] = {null, socket, null};
    int count = COMPARER_FIRST_FILE + (int)inputs->count;
    memcpy(wanted + COMPARER_FIRST_FILE, inputs->files, inputs->count * sizeof *wanted);
    for (int i = 0; i < count; i++)
        if ((wanted[i] = fcntl(wanted[i], F_DUPFD_CLOEXEC, count)) < 0)
            return false;
    for (int i = 0; i < count; i++)
        if (dup2(wanted[i], i) < 0)
            return false;
    return true;
}

/* Returns only if it fails. The program is the one beside ours, whatever PATH says. */
static int become_comparer(const call *request, const survey *found, const char *path,
                           const comparer_inputs *inputs, int socket) {
    char own[PATH_MAX] = "";
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0 || !arrange_descriptors(socket, inputs))
        return EXIT_FAILED;
    const char *program =
        hp_format(found->arena, "%.*shotpatch-build", (int)(basename(own) - own), own);
    execle(program, "hotpatch-build", AS_COMPARER,
           call_flag(request->parameters, "partial") ? "partial" : "whole", path,
           hp_format(found->arena, "%zu", inputs->count - 2), inputs->suffix, NULL,
           (char *[]){NULL});
    const char *why = hp_format(found->arena, "cannot run %s: %s", program, strerror(errno));
    proto_send(STDOUT_FILENO, json_pack("{s:o}", "error", proto_string(why)), NULL, 0,
               PROTO_NO_TIMEOUT);
    _exit(EXIT_FAILED);
}

static int open_and_compare(void *context, int socket) {
    const comparison *self = context;
    SURVEY(found);
    hp_ignore(survey_take(self->request, self->pid, &found));
    HP_EACH (module, &found.modules) {
        comparer_inputs inputs;
        if (hp_succeeded(inputs_open(self->request, &found, module, &inputs)) &&
            strcmp(inputs.key, self->key) == 0)
            return become_comparer(self->request, &found, module->path, &inputs, socket);
    }
    json_t *gone = json_pack("{s:b}", "gone", true);
    proto_send(socket, gone, NULL, 0, PROTO_NO_TIMEOUT);
    json_decref(gone);
    return EXIT_DONE;
}

static json_t *explain_end(int signal) {
    if (signal == SIGXCPU)
        return call_error(EXIT_REFUSED, "the comparison passed its limit of %d s of processor time",
                          COMPARER_PROCESSOR_SECONDS);
    return call_error(EXIT_FAILED, "the comparison ended without a result (%s)",
                      signal ? strsignal(signal) : "it exited");
}

/* Returns an error reply, unless there is a message. */
static json_t *await_message(const call *request, subprocess *child, json_t *messages) {
    uint64_t deadline = hp_now() + COMPARER_WALL_SECONDS * HP_SECOND;
    while (!json_array_size(messages)) {
        alarm(options_deadline(&request->options));
        if (call_is_cancelled(request))
            return call_error(EXIT_FAILED, "cancelled");
        if (hp_now() > deadline || child->inbox.size > PROTO_MAX_CALL)
            return call_error(EXIT_REFUSED, "the comparison passed its limit of %s",
                              hp_now() > deadline ? "time" : "output");
        if (poll(&(struct pollfd){child->fd, POLLIN, 0}, 1, WATCHDOG_INTERVAL_MS) > 0) {
            if (!subprocess_receive(child, messages))
                break;
        } else if (!watchdog_check(&child->watchdog, false)) {
            break;
        }
    }
    return child->watchdog.fault ? watchdog_explain_loss(&child->watchdog, SIGKILL) : NULL;
}

/* The first line of the builder's own message names no cause, and a table shows only that line. */
static json_t *explain_refusal(const json_t *said) {
    HP_SCRATCH(scratch);
    const json_t *groups = json_object_get(said, "fixes");
    const char *reasons = "";
    size_t refused = 0;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const char *why = call_string(json_array_get(groups, i), "why");
        if (why && refused++ <= MAX_REASONS)
            reasons = hp_format(&scratch, "%s%s%s", reasons, *reasons ? "\n" : "",
                                refused > MAX_REASONS ? "..." : why);
    }
    if (refused && refused < json_array_size(groups))
        reasons =
            hp_format(&scratch, "%s\n--partial takes what is safe: %zu of %zu groups of changes.",
                      reasons, json_array_size(groups) - refused, json_array_size(groups));
    const char *message = refused ? reasons : call_string(said, "error");
    if (message && strcmp(message, "out of memory") == 0)
        return call_error(EXIT_REFUSED, "the comparison needs more memory than it may have: %d GiB",
                          COMPARER_MEMORY_GIB);
    return proto_error(call_number(said, "code") == EXIT_REFUSED ? EXIT_REFUSED : EXIT_FAILED,
                       message ? message : "the comparison gave no patch");
}

json_t *comparison_run(const call *request, pid_t pid, const char *key) {
    subprocess child;
    uint64_t start = hp_now();
    if (!subprocess_start(&child, open_and_compare, &(comparison){request, pid, key}))
        return call_error(EXIT_FAILED, "the daemon cannot start a worker");
    json_t *messages = json_array();
    json_t *reply = await_message(request, &child, messages);
    const json_t *said = json_array_get(messages, 0);
    kill(child.watchdog.pid, SIGKILL);
    int signal = child.watchdog.is_abandoned ? 0 : subprocess_reap(&child);
    verbose_log("process %d compared the files in %.1f s", child.watchdog.pid,
                (double)(hp_now() - start) / (double)HP_SECOND);
    subprocess_clear(&child);
    if (!reply && !said)
        reply = explain_end(signal);
    else if (!reply && call_string(said, "patch"))
        reply = json_pack("{s:O}", "parameters", said);
    else if (!reply && !call_flag(said, "gone"))
        reply = explain_refusal(said);
    json_decref(messages);
    return reply;
}
