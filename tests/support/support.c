#include "tests/support/support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    MAX_SHOWN = 3000
};

__attribute__((format(printf, 1, 0))) static char *format_list(const char *pattern,
                                                               va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, pattern, arguments) < 0)
        abort();
    return text;
}

char *format(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    char *text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0,
                  "cannot write %s", path);
}

static char *read_rest(FILE *file, size_t *size) {
    char *bytes = NULL;
    size_t total = 0;
    FILE *copy = open_memstream(&bytes, &total);
    char chunk[16384];
    for (size_t count = 0; (count = fread(chunk, 1, sizeof chunk, file)) > 0;)
        fwrite(chunk, 1, count, copy);
    fclose(copy);
    fclose(file);
    if (size)
        *size = total;
    return bytes;
}

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot read %s", path);
    return read_rest(file, size);
}

size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

uint64_t next_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state ^ *state >> 32;
}

void assert_has_at(const char *file, int line, const char *text, const char *part, bool wanted) {
    ck_assert_msg(text && (strstr(text, part) != NULL) == wanted, "%s:%d: \"%s\" is %s:\n%.*s",
                  file, line, part, wanted ? "missing from" : "present in", MAX_SHOWN,
                  text ? text : "(nothing)");
}

uint64_t set_time_slice(uint64_t nanoseconds) {
    static uint64_t current;
    /* The kernel's struct sched_attr, which glibc declares only since 2.41. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    uint64_t previous = current;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0) {
        attributes.runtime = current = nanoseconds;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
    return previous;
}

child spawn(const char *command, ...) {
    va_list arguments;
    va_start(arguments, command);
    char *line = format_list(command, arguments);
    va_end(arguments);
    int input[2];
    int output[2];
    ck_assert(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_DFL);
        signal(SIGINT, SIG_DFL);
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(127);
    }
    free(line);
    close(input[0]);
    close(output[1]);
    return (child){pid, fdopen(input[1], "w"), fdopen(output[0], "r")};
}

int finish(child *process, char **output) {
    int status = 0;
    fclose(process->input);
    char *text = read_rest(process->output, NULL);
    if (output)
        *output = text;
    else
        free(text);
    ck_assert_int_eq(waitpid(process->pid, &status, 0), process->pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

char *shell_at(const char *file, int line, int code, const char *command, ...) {
    va_list arguments;
    va_start(arguments, command);
    char *text = format_list(command, arguments);
    va_end(arguments);
    char *output = NULL;
    child process = spawn("exec 2>&1; %s", text);
    int found = finish(&process, &output);
    ck_assert_msg(found == code, "%s:%d: exit %d, not %d, from: %.500s\n%.*s", file, line, found,
                  code, text, MAX_SHOWN, output);
    return output;
}
