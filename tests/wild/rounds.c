/* A round applies one change to every process of a program, sees it run, and reverts it. */
#include "tests/patches/wild/counters.h"
#include "tests/wild/wild.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

enum {
    DEFAULT_ROUNDS = 50,
    /* Only the first of these rounds loads the patch. The others reuse its memory. */
    ROUNDS_PER_PATCH = 5,
    /* A patch's data lies within this many bytes of its code. */
    DATA_DISTANCE = 1 << 19
};

typedef enum {
    KIND_PLAIN,
    KIND_WRAPPER,
    KIND_HOOKS,
    KIND_REDIRECT,
    KIND_COUNT
} change_kind;

static const char *const kind_flags[] = {"", "-DWRAPPER", "-DHOOKS"};

typedef struct {
    long applied[KIND_COUNT];
    long busy, answers;
    uint64_t calls;
    size_t processes;
} tally;

/* One kind of change, on one run of a program. The arrays are indexed like the server's pids. */
typedef struct {
    server target;
    clients askers;
    change_kind kind;
    uint64_t marker;
    bool is_applied[MAX_PROCESSES];
    /* The address of the current patch's counters, or 0 until it has been loaded there. */
    uint64_t counters[MAX_PROCESSES];
    /* How often each hook of the current patch must have run. */
    uint64_t hook_runs[MAX_PROCESSES];
    tally *totals;
} trial;

static size_t list_processes(server *target) {
    pid_t parent = target->process.pid;
    char *children = proc_file(parent, format("task/%d/children", parent));
    target->pids[0] = parent;
    target->pid_count = 1;
    for (long pid = 0; !target->program->forks_commands && target->pid_count < MAX_PROCESSES &&
                       (pid = strtol(children, &children, 10)) > 0;)
        target->pids[target->pid_count++] = (pid_t)pid;
    return target->pid_count;
}

static void start_trial(trial *self, const program *subject, load_state state) {
    server *target = &self->target;
    write_file("server.log", "", 0);
    *target = (server){.program = subject, .port = free_port()};
    target->process = subject->start(target->port);
    start_clients(&self->askers, target, state);
    AWAIT(list_processes(target) == 1 + subject->children);
    self->totals->processes = target->pid_count;
}

/* The same processes still run, with their files' code, and the program stops as it always does. */
static void end_trial(trial *self) {
    server *target = &self->target;
    server afterwards = *target;
    list_processes(&afterwards);
    ck_assert_uint_eq(afterwards.pid_count, target->pid_count);
    ck_assert_mem_eq(afterwards.pids, target->pids, sizeof target->pids);
    for (size_t i = 0; i < target->pid_count; i++)
        assert_original_code(target->pids[i]);
    self->totals->answers += stop_clients(&self->askers);
    kill(target->process.pid, target->program->stop_signal);
    int code = finish(&target->process, NULL);
    ck_assert_msg(code == target->program->exit_code, "%s ended with %d:\n%s",
                  target->program->title, code, shell(0, "tail -n 20 server.log"));
}

/* Writes wild.o, which differs from every earlier patch by its marker. */
static void write_new_patch(trial *self, int round) {
    size_t size = 0;
    char *object = read_file("template.o", &size);
    char *marker = memmem(object, size, &(uint64_t){WILD_MARKER}, sizeof self->marker);
    ck_assert_ptr_nonnull(marker);
    self->marker = WILD_MARKER + (uint64_t)round;
    memcpy(marker, &self->marker, sizeof self->marker);
    write_file("wild.o", object, size);
    memset(self->counters, 0, sizeof self->counters);
    memset(self->hook_runs, 0, sizeof self->hook_runs);
}

typedef struct {
    uint64_t start, end;
} span;

/* Moves `maps` past the next anonymous mapping with these permissions. */
static bool next_mapping(const char **maps, const char *permissions, span *found) {
    char pattern[32];
    snprintf(pattern, sizeof pattern, " %s 00000000 00:00 0 \n", permissions);
    const char *match = strstr(*maps, pattern);
    if (!match)
        return false;
    const char *line = memrchr(*maps, '\n', (size_t)(match - *maps));
    char *end = NULL;
    found->start = strtoull(line ? line + 1 : *maps, &end, 16);
    found->end = strtoull(end + 1, NULL, 16);
    *maps = match + strlen(pattern);
    return true;
}

/* The program may unmap its own memory meanwhile, so a failed read only means "not here". */
static uint64_t search(int memory, span range, uint64_t marker) {
    static char bytes[DATA_DISTANCE];
    for (uint64_t at = range.start; at < range.end; at += sizeof bytes) {
        size_t size = range.end - at < sizeof bytes ? range.end - at : sizeof bytes;
        ssize_t count = pread(memory, bytes, size, (off_t)at);
        char *found = count > 0 ? memmem(bytes, (size_t)count, &marker, sizeof marker) : NULL;
        if (found)
            return at + (uint64_t)(found - bytes);
    }
    return 0;
}

static uint64_t find_counters(pid_t pid, uint64_t marker) {
    const char *maps = proc_file(pid, "maps");
    int memory = open(format("/proc/%d/mem", pid), O_RDONLY | O_CLOEXEC);
    uint64_t address = 0;
    span code;
    span data;
    for (const char *rest = maps; !address && next_mapping(&rest, "r-xp", &code);)
        for (const char *others = maps; !address && next_mapping(&others, "rw-p", &data);) {
            span near = {code.start - DATA_DISTANCE, code.end + DATA_DISTANCE};
            near.start = near.start > data.start ? near.start : data.start;
            near.end = near.end < data.end ? near.end : data.end;
            address = search(memory, near, marker);
        }
    close(memory);
    ck_assert_msg(address, "the patch's data was not found in %d", pid);
    return address;
}

static wild_counters read_counters(const trial *self, size_t index) {
    wild_counters values = {0};
    pid_t pid = self->target.pids[index];
    if (self->kind == KIND_REDIRECT)
        peek(pid, self->counters[index], &values.calls, sizeof values.calls);
    else if (self->counters[index])
        peek(pid, self->counters[index], &values, sizeof values);
    return values;
}

static uint64_t count_calls(const trial *self) {
    uint64_t calls = 0;
    for (size_t i = 0; i < self->target.pid_count; i++)
        calls += read_counters(self, i).calls;
    return calls;
}

/* Only a patch with hooks may be refused, and only because no thread is safe to run them. */
static bool try_hooks(pid_t pid) {
    char *output = NULL;
    child command = spawn("exec hotpatchctl apply %d wild.o --timeout 250ms 2>&1", pid);
    int code = finish(&command, &output);
    ck_assert_msg(code == 0 || (code == EXIT_BUSY && strstr(output, "hook")), "exit %d:\n%.4000s",
                  code, output);
    return code == 0;
}

static void apply(trial *self, size_t index) {
    const program *subject = self->target.program;
    const victim process = {.pid = self->target.pids[index]};
    self->is_applied[index] = self->kind != KIND_HOOKS || try_hooks(process.pid);
    if (!self->is_applied[index]) {
        self->totals->busy++;
        return;
    }
    if (self->kind == KIND_REDIRECT)
        ctl(0, "redirect", &process, "%s --name wild", subject->redirect);
    else if (self->kind != KIND_HOOKS)
        ctl(0, "apply", &process, "wild.o");
    if (!self->counters[index])
        self->counters[index] = self->kind == KIND_REDIRECT
                                    ? address_of(&process, subject->redirect_counter)
                                    : find_counters(process.pid, self->marker);
    self->totals->applied[self->kind]++;
    self->hook_runs[index] += self->kind == KIND_HOOKS;
    ck_assert_uint_eq(read_counters(self, index).loads, self->hook_runs[index]);
}

static void revert(trial *self, size_t index) {
    const victim process = {.pid = self->target.pids[index]};
    if (!self->is_applied[index])
        return;
    char *output = ctl(0, "revert", &process, "wild");
    ck_assert_msg(read_counters(self, index).unloads == self->hook_runs[index],
                  "the unload hook has not run once for each load:\n%.4000s", output);
}

static void run_round(trial *self, int round) {
    size_t count = self->target.pid_count;
    size_t patched = 0;
    if (self->kind != KIND_REDIRECT && round % ROUNDS_PER_PATCH == 0)
        write_new_patch(self, round);
    for (size_t i = 0; i < count; i++) {
        apply(self, i);
        patched += self->is_applied[i];
    }
    uint64_t before = count_calls(self);
    await_answers(&self->askers);
    ck_assert_msg(count_calls(self) > before || patched < count,
                  "round %d: requests were answered, but not by the patch", round);
    for (size_t i = 0; i < count; i++) {
        if (self->is_applied[i] && round % ROUNDS_PER_PATCH == 0)
            ctl(0, "verify", &(victim){.pid = self->target.pids[i]}, " ");
        revert(self, i);
    }
    /* A goroutine that was suspended in the patch finishes its request there. */
    await_answers(&self->askers);
    uint64_t after = count_calls(self);
    await_answers(&self->askers);
    ck_assert_msg(count_calls(self) == after, "round %d: the reverted patch still runs", round);
    self->totals->calls += after - before;
}

static void report(const program *subject, load_state state, int position, const tally *totals) {
    support_report(0, "| Program | State | Function | Processes | Plain | Wrapper | Hooks | Hooks "
                      "busy | Calls of the patches | Answers checked |\n"
                      "|---|---|---|---|---|---|---|---|---|---|\n");
    const char *redirects =
        subject->redirect ? format("; %ld redirects in Go", totals->applied[KIND_REDIRECT]) : "";
    support_report(
        position, format("| %s | %s | %s%s | %zu | %ld | %ld | %ld | %ld | %" PRIu64 " | %ld |\n",
                         subject->title, state == STATE_IDLE ? "idle" : "loaded", subject->function,
                         redirects, totals->processes, totals->applied[KIND_PLAIN],
                         totals->applied[KIND_WRAPPER], totals->applied[KIND_HOOKS], totals->busy,
                         totals->calls, totals->answers));
}

static int round_count(void) {
    const char *text = getenv("ROUNDS");
    long rounds = text && *text ? strtol(text, NULL, 10) : DEFAULT_ROUNDS;
    ck_assert_msg(rounds > 0 && rounds <= UINT16_MAX, "ROUNDS must be from 1 to %d", UINT16_MAX);
    return (int)rounds;
}

void patch_over_and_over(const program *subject, load_state state, int position) {
    int rounds = round_count();
    const char *flags = subject->prepare ? subject->prepare() : "";
    tally totals = {0};
    start_daemon();
    for (change_kind kind = KIND_PLAIN; kind < (subject->redirect ? KIND_COUNT : KIND_REDIRECT);
         kind++) {
        trial self = {.kind = kind, .totals = &totals};
        if (kind != KIND_REDIRECT)
            compile("template.o",
                    "gcc -O2 -g -fPIC %s %s -I%s/lib/include -c %s/tests/patches/wild/%s.c",
                    kind_flags[kind], flags, source_directory, source_directory, subject->patch);
        start_trial(&self, subject, state);
        for (int round = 0; round < rounds; round++)
            run_round(&self, round);
        end_trial(&self);
    }
    report(subject, state, position, &totals);
}
