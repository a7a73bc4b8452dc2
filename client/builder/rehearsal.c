/* --rehearse: runs a package's tests, and applies and reverts a patch in their processes all the
 * while. Objects that the old code has made then meet the new code, and the other way round. */
#include "api/provenance.h"
#include "base/clock.h"
#include "client/builder/builder.h"
#include "client/builder/support/files.h"

#include <fcntl.h>
#include <glob.h>
#include <hotpatch/view.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAUSE_BETWEEN_ROUNDS (5 * HP_MS)
#define TIMEOUT (250 * HP_MS)

enum {
    NOT_STARTED = 127
};

typedef struct {
    builder *run;
    hp_buffer file;
    const hotpatch_patch *patch;
    hp_error *obstacle; /* the first reason why a process that stayed alive could not be switched */

    /* The switch at hand. */
    pid_t pid;
    bool applies;
    hp_error *error;
} rehearsal;

static void *switch_process(void *context) {
    rehearsal *self = context;
    const hotpatch_options options = {.size = sizeof options, .timeout_ns = TIMEOUT};
    const char *name = self->patch->name;
    hotpatch *handle = NULL;
    self->error = hotpatch_new(&options, &handle);
    if (!self->error)
        self->error = self->applies ? hotpatch_apply(handle, self->pid, name, self->file.bytes,
                                                     self->file.size)
                                    : hotpatch_revert(handle, self->pid, name);
    if (!self->error && hotpatch_last_report(handle)->changed)
        ++*(self->applies ? &self->run->rehearsal.applies : &self->run->rehearsal.reverts);
    hotpatch_free(handle);
    return NULL;
}

/* Whether the process has a module of the patch, and is past its start. */
static bool can_switch(rehearsal *self, hotpatch_view *view) {
    const hotpatch_patch *patch = self->patch;
    bool is_related = false;
    self->applies = false;
    for (const hotpatch_patch *one = patch->modules ? patch->modules : patch; one;
         one = one->next) {
        hotpatch_standing standing = HOTPATCH_UNRELATED;
        hp_ignore(hotpatch_view_standing(view, one->build_id, patch->hash, &standing));
        if (standing == HOTPATCH_STARTING)
            return false;
        is_related = is_related || standing != HOTPATCH_UNRELATED;
        self->applies =
            self->applies || standing == HOTPATCH_UNPATCHED || standing == HOTPATCH_REVERTED;
    }
    return is_related;
}

/* Each switch has a thread of its own, whose end releases whatever it still traces. A child process
 * would not do: Yama lets only an ancestor trace. */
static void visit(rehearsal *self, pid_t pid) {
    hotpatch_view *view = NULL;
    pthread_t thread;
    self->pid = pid;
    self->error = hotpatch_view_open(pid, NULL, &view);
    if (view && can_switch(self, view) && pthread_create(&thread, NULL, switch_process, self) == 0)
        pthread_join(thread, NULL);
    if (self->error && view && hotpatch_view_is_current(view))
        self->obstacle = hp_first_error(self->obstacle, self->error);
    else
        hp_ignore(self->error);
    hotpatch_view_free(view);
}

static void free_glob(void *found) {
    globfree(found);
}

static hp_error *add_children(hp_arena *arena, uint64_t parent, hp_addresses *pids) {
    glob_t *lists = NULL;
    HP_NEW(arena, lists, 1);
    if (glob(hp_format(arena, "/proc/%d/task/*/children", (pid_t)parent), 0, NULL, lists) != 0)
        return NULL;
    HP_TRY(hp_defer(arena, free_glob, lists));
    for (size_t i = 0; i < lists->gl_pathc; i++) {
        hp_buffer text = {0};
        if (!hp_succeeded(file_read(arena, lists->gl_pathv[i], &text)))
            continue;
        char *at = (char *)text.bytes;
        for (uint64_t pid = 0; (pid = strtoul(at, &at, 10));)
            HP_PUSH(arena, pids, pid);
    }
    return NULL;
}

static hp_error *visit_descendants(rehearsal *self) {
    HP_SCRATCH(scratch);
    hp_addresses pids = {0};
    HP_TRY(add_children(&scratch, (uint64_t)getpid(), &pids));
    for (size_t i = 0; i < pids.count; i++) {
        visit(self, (pid_t)pids.items[i]);
        HP_TRY(add_children(&scratch, pids.items[i], &pids));
    }
    return NULL;
}

static int code_of(int status) {
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* A process stands between us and the command, since the tracer's waits would take its exit code.
 */
static _Noreturn void run_command(const builder *run, char *const *arguments) {
    int status = 0;
    pid_t command = fork();
    if (command == 0) {
        if (run->as_json)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(arguments[0], arguments);
        perror(arguments[0]);
        _exit(NOT_STARTED);
    }
    _exit(command > 0 && waitpid(command, &status, 0) == command ? code_of(status) : NOT_STARTED);
}

static hp_error *start_command(builder *run, pid_t *waiter) {
    const char *first = run->command.items[0];
    hp_strings arguments = {0};
    if (run->command.count == 1 && strpbrk(first, " ;&") && !file_exists(first))
        APPEND(run->arena, &arguments, "sh", "-c");
    else if (strchr(first, '='))
        APPEND(run->arena, &arguments, "env");
    HP_TRY(strings_append(run->arena, &arguments, run->command.items, run->command.count));
    HP_PUSH(run->arena, &arguments, NULL);
    /* A server that a test starts as a daemon stays our descendant. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, SIG_DFL);
    *waiter = fork();
    if (*waiter == 0)
        run_command(run, (char *const *)arguments.items);
    return *waiter < 0 ? hp_fail_errno("cannot start %s", first) : NULL;
}

static hp_error *switch_until_done(rehearsal *self, pid_t waiter, int *code) {
    /* The tracing thread waits for this signal, so ours must not take it. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    for (;; hp_sleep(PAUSE_BETWEEN_ROUNDS)) {
        int status = 0;
        for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) != 0;) {
            *code = code_of(status);
            if (ended == waiter || ended < 0)
                return ended < 0 ? hp_fail_errno("cannot wait for the command") : NULL;
        }
        HP_TRY(visit_descendants(self));
    }
}

static hp_error *judge(const rehearsal *self, int code) {
    const builder *run = self->run;
    const hp_error *obstacle = self->obstacle;
    if (obstacle && run->rehearsal.applies)
        HP_PUSH(run->arena, &self->run->summary.warnings,
                hp_format(run->arena, "not every switch was made: %s", obstacle->message));
    if (code && !run->rehearsal.applies)
        return hp_fail(HOTPATCH_FAILED,
                       "the command failed with exit code %d, before the patch was ever applied",
                       code);
    if (code)
        return hp_fail(HOTPATCH_FAILED,
                       "the command failed with exit code %d, after %zu applies and %zu reverts; "
                       "if it passes by itself, the patch is not safe for a running process",
                       code, run->rehearsal.applies, run->rehearsal.reverts);
    if (run->rehearsal.applies)
        return NULL;
    if (obstacle)
        return hp_fail(obstacle->code, "the patch was never applied: %s", obstacle->message);
    return hp_refuse("the patch was never applied: no process of the command ran %s with build ID "
                     "%s for long enough. The tests must use the very file that was the --target",
                     self->patch->module, self->patch->build_id);
}

static void free_handle(void *handle) {
    hotpatch_free(handle);
}

hp_error *rehearse(builder *run) {
    rehearsal self = {.run = run};
    hotpatch *handle = NULL;
    pid_t waiter = 0;
    int code = 0;
    HP_TRY(file_read_up_to(run->arena, run->rehearsal.patch, HOTPATCH_MAX_PATCH_SIZE, &self.file));
    HP_TRY(hotpatch_new(NULL, &handle));
    HP_TRY(hp_defer(run->arena, free_handle, handle));
    HP_TRY(hotpatch_inspect(handle, "rehearsed", self.file.bytes, self.file.size, &self.patch));
    HP_TRY(hp_check_architecture(self.file.bytes, self.file.size));
    if (!self.patch->build_id)
        return hp_refuse("%s is pinned to no build, so nothing tells which processes it is for",
                         run->rehearsal.patch);
    HP_TRY(start_command(run, &waiter));
    hp_error *error = switch_until_done(&self, waiter, &code);
    error = error ? error : judge(&self, code);
    hp_ignore(self.obstacle);
    return error;
}
