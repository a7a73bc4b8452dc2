#include "tests/bench/bench.h"
#include "tests/victims/stall.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

static volatile stall_board *board;

__attribute__((constructor)) static void print_at_once(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
}

double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void record(series *all, double value) {
    ck_assert_uint_lt(all->count, COUNT(all->values));
    all->values[all->count++] = value;
    qsort(all->values, all->count, sizeof value, compare_values);
}

double median(series *all) {
    return all->values[all->count / 2];
}

double worst(series *all) {
    return all->values[all->count - 1];
}

const char *against(series *all, double limit) {
    const char *verdict = median(all) <= limit ? "met" : "MISSED";
    return format("%.3g (%.3g)%s", median(all), worst(all),
                  limit > 0 ? format(", limit %.3g: %s", limit, verdict) : "");
}

outcome timed(const char *command, ...) {
    char line[512];
    char *words[32] = {0};
    va_list arguments;
    va_start(arguments, command);
    vsnprintf(line, sizeof line, command, arguments);
    va_end(arguments);
    char *rest = line;
    for (size_t i = 0; rest && i + 1 < COUNT(words); i++)
        words[i] = strsep(&rest, " ");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int output = memfd_create("output", MFD_CLOEXEC);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    struct rusage usage;
    pid_t pid = 0;
    int status = -1;
    double start = now_ms();
    ck_assert(posix_spawnp(&pid, words[0], &actions, NULL, words, environ) == 0 &&
              wait4(pid, &status, 0, &usage) == pid);
    outcome run = {now_ms() - start, NULL, (double)usage.ru_maxrss / 1024};
    char *text = read_file(format("/proc/self/fd/%d", output), NULL);
    ck_assert_msg(status == 0, "%s failed: %.2000s", words[0], text);
    json_t *reply = json_loads(text, 0, NULL);
    run.reply = json_incref(json_object_get(reply, "parameters"));
    /* A child's peak includes what it inherits from us, so the long list of sites must go. */
    json_object_del(json_at(run.reply, "change"), "sites");
    json_decref(reply);
    free(text);
    close(output);
    return run;
}

double reported_ms(const outcome *run, const char *field) {
    return (double)json_integer_value(json_at(run->reply, format("change.%sMicroseconds", field))) /
           1e3;
}

victim start_with_board(const char *arguments) {
    unlink("board");
    write_file("board", &(stall_board){0}, sizeof(stall_board));
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED,
                 open("board", O_RDWR | O_CLOEXEC), 0);
    return run_victim(format("./victim %s", arguments));
}

victim start_stalling(long threads, long depth, long mappings) {
    return start_with_board(format("%ld %ld %ld", threads, depth, mappings));
}

void stop(victim *target) {
    kill(target->pid, SIGKILL);
    ck_assert_int_eq(finish(target, NULL), 128 + SIGKILL);
}

double take_stall(void) {
    board->asked = board->asked + 1;
    while (board->answered != board->asked)
        usleep(50);
    return (double)board->longest_gap / 1e6;
}

long stalling_result(void) {
    take_stall();
    return board->result;
}

double floor_ms(pid_t pid) {
    static pid_t threads[1 << 14];
    size_t count = 0;
    bool is_done = true;
    struct user_regs_struct registers;
    DIR *listing = opendir(format("/proc/%d/task", pid));
    for (const struct dirent *entry = NULL; (entry = readdir(listing)) && count < COUNT(threads);)
        if (entry->d_name[0] != '.')
            threads[count++] = (pid_t)strtol(entry->d_name, NULL, 10);
    closedir(listing);
    double start = now_ms();
    for (size_t i = 0; i < count; i++)
        is_done &= ptrace(PTRACE_SEIZE, threads[i], 0, 0) == 0 &&
                   ptrace(PTRACE_INTERRUPT, threads[i], 0, 0) == 0;
    for (size_t i = 0; i < count; i++)
        is_done &= waitpid(threads[i], NULL, __WALL) > 0 &&
                   ptrace(PTRACE_GETREGS, threads[i], 0, &registers) == 0;
    for (size_t i = 0; i < count; i++)
        is_done &= ptrace(PTRACE_DETACH, threads[i], 0, 0) == 0;
    double time = now_ms() - start;
    ck_assert(is_done);
    return time;
}

void build_fresh_patches(const char *source) {
    for (int run = 0; run < RUNS; run++)
        build_patch_with(format("fix%d", run), format("gcc -O1 -fPIC -DRUN=%d", run), source);
}

static const char *repeated(size_t count, const char *before, const char *between,
                            const char *after) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%zu%s%zu%s\n", before, i, between, i, after);
    fclose(out);
    return text;
}

const char *many_functions(size_t count) {
    return repeated(count, "ASSEMBLY(f", ", \"push rbx; lea rax, [rdi + ",
                    "]; imul rax, rdi; pop rbx; ret\");");
}

const char *many_replacements(size_t count) {
    const char *functions = repeated(count, "static long g", "(long x) { return x + RUN + ", "; }");
    return format("%s%s", functions, repeated(count, "HOTPATCH_REPLACE(\"f", "\", g", ");"));
}
