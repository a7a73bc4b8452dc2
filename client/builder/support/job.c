#include "client/builder/support/job.h"

#include "base/clock.h"
#include "client/builder/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOT_STARTED = 127,
    LOG_LINES = 25,
    LOG_LINE_LENGTH = 400
};

static sigset_t awaited;
static bool catches_signals;
static int interruption;

void jobs_catch_signals(void) {
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};
    struct sigaction current;
    sigemptyset(&awaited);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < HP_COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(&awaited, signals[i]);
    catches_signals = sigprocmask(SIG_BLOCK, &awaited, NULL) == 0;
}

static void await_signal(uint64_t timeout) {
    struct timespec span = hp_timespec(timeout);
    int signal = sigtimedwait(&awaited, NULL, &span);
    if (signal > 0 && signal != SIGCHLD)
        interruption = signal;
}

int jobs_interruption(void) {
    if (catches_signals)
        await_signal(0);
    return interruption;
}

static bool write_proc_file(const char *path, const char *text) {
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_told = fd >= 0 && write(fd, text, strlen(text)) > 0;
    if (fd >= 0)
        close(fd);
    return is_told;
}

static bool enter_view(const overlay *view) {
    HP_SCRATCH(scratch);
    const char *user = hp_format(&scratch, "%u %u 1", geteuid(), geteuid());
    const char *group = hp_format(&scratch, "%u %u 1", getegid(), getegid());
    bool has_namespace =
        unshare(CLONE_NEWNS) == 0 || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
                                      write_proc_file("/proc/self/setgroups", "deny") &&
                                      write_proc_file("/proc/self/uid_map", user) &&
                                      write_proc_file("/proc/self/gid_map", group));
    /* MS_SLAVE keeps the bind mount from showing outside the namespace. */
    return has_namespace && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
           mount(view->shown, view->hidden, NULL, MS_BIND, NULL) == 0;
}

bool overlay_is_possible(const overlay *view) {
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(!enter_view(view));
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool redirect(const char *path, int flags, int to) {
    int fd = open(path, flags, 0666);
    return fd >= 0 && dup2(fd, to) >= 0 && (fd == to || close(fd) == 0);
}

/* Replaces this process with the job. On failure, returns the name of what could not be used. */
static const char *execute(const job *one) {
    const char *program = one->program ? one->program : one->arguments.items[0];
    char **arguments = calloc(one->arguments.count + 1, sizeof *arguments);
    if (!arguments)
        return program;
    memcpy(arguments, one->arguments.items, one->arguments.count * sizeof *arguments);
    if (catches_signals) {
        setpgid(0, 0);
        sigprocmask(SIG_UNBLOCK, &awaited, NULL);
        signal(SIGTTOU, SIG_IGN);
    }
    const char *failed = NULL;
    if (one->log && !(redirect(one->log, O_WRONLY | O_CREAT | O_TRUNC, STDOUT_FILENO) &&
                      dup2(STDOUT_FILENO, STDERR_FILENO) >= 0))
        failed = one->log;
    else if (catches_signals && dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        failed = "standard error";
    else if (catches_signals && !redirect("/dev/null", O_RDONLY, STDIN_FILENO))
        failed = "/dev/null";
    else if (one->view && !enter_view(one->view))
        failed = one->view->hidden;
    else if (one->directory && chdir(one->directory) != 0)
        failed = one->directory;
    if (!failed) {
        if (one->has_own_environment)
            clearenv();
        HP_EACH (setting, &one->settings)
            putenv((char *)*setting);
        execvp(program, arguments);
    }
    free(arguments);
    return failed ? failed : program;
}

static hp_error *start(job *one) {
    one->pid = fork();
    if (one->pid < 0)
        return hp_fail_errno("cannot start %s", one->arguments.items[0]);
    if (one->pid == 0) {
        perror(execute(one));
        _exit(NOT_STARTED);
    }
    if (catches_signals)
        setpgid(one->pid, one->pid);
    return NULL;
}

static bool has_ended(job *one, bool waits) {
    int status = 0;
    pid_t ended = waitpid(one->pid, &status, waits ? 0 : WNOHANG);
    if (ended == 0)
        return false;
    one->code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    one->code = ended < 0 ? NOT_STARTED : one->code;
    one->pid = 0;
    return true;
}

hp_error *jobs_run(job *all, size_t count) {
    cpu_set_t allowed;
    int room = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    size_t started = 0;
    hp_error *error = NULL;
    for (int running = 0; running || (started < count && !error);) {
        for (; !error && running < room && started < count; running += !error)
            error = start(&all[started++]);
        if (catches_signals)
            await_signal(HP_SECOND / 4);
        if (interruption && !error)
            error = hp_fail(HOTPATCH_FAILED, "interrupted");
        for (job *one = all; one < all + started; one++) {
            if (one->pid > 0 && error)
                kill(-one->pid, SIGKILL);
            if (one->pid > 0 && has_ended(one, error || !catches_signals))
                running--;
            else if (one->pid > 0 && one->on_tick)
                one->on_tick(one->context);
        }
    }
    return error;
}

hp_error *job_run(job *one) {
    return jobs_run(one, 1);
}

hp_error *job_check(const job *one, const char *what) {
    HP_SCRATCH(scratch);
    hp_buffer log = {0};
    hp_strings lines = {0};
    const char *excerpt = "";
    if (one->code == 0)
        return NULL;
    if (one->log && hp_succeeded(file_read(&scratch, one->log, &log)))
        for (char *rest = NULL, *line = strtok_r((char *)log.bytes, "\r\n", &rest); line;
             line = strtok_r(NULL, "\r\n", &rest))
            HP_PUSH(&scratch, &lines, line);
    for (size_t i = lines.count - hp_min(lines.count, LOG_LINES); i < lines.count; i++)
        excerpt = hp_format(&scratch, "%s\n%.*s", excerpt, LOG_LINE_LENGTH, lines.items[i]);
    return hp_fail(HOTPATCH_FAILED, "%s failed with exit code %d%s%s", what, one->code,
                   *excerpt ? ":" : "", excerpt);
}
