/* A victim's main loop. Each line is a command, and gets one line back:
 *
 *   PROBE [X]           runs the probe with X, and answers its result
 *   spin PROBE N [X]    starts N threads that run it for ever
 *   seen                answers those threads' distinct results since the last `seen`, ascending
 *   fresh               the same, but only of calls that begin from now on
 *   start PROBE [X]     runs it on a new thread, and answers once that calls harness_wait
 *   release             lets that thread go on, and answers the probe's result
 *   linger PROBE        the main thread runs it whenever no command is waiting
 *   fork                forks, and answers the child's ID; the child takes all further commands
 *   orphan              a new thread takes all further commands, and the main thread exits */
#include "harness.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    MAX_PROBES = 64,
    MAX_THREADS = 1100,
    MAX_SEEN = 16
};

typedef long (*probe_function)(long);

typedef struct {
    probe_function probe;
    long argument;
    long latest_result;
    unsigned long calls;
    char padding[64];
} runner;

static struct {
    const char *name;
    probe_function function;
} harness_probes[MAX_PROBES];
static size_t harness_probe_count;
static runner harness_runners[MAX_THREADS];
static size_t harness_runner_count;
static long harness_seen[MAX_SEEN];
static size_t harness_seen_count;
static pthread_mutex_t harness_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t harness_arrived;
static int harness_gate[2];
static runner harness_started;
static pthread_t harness_started_thread;
static probe_function harness_lingering;

void harness_register(const char *name, long (*probe)(long)) {
    harness_probes[harness_probe_count].name = name;
    harness_probes[harness_probe_count++].function = probe;
}

void harness_arrive(void) {
    sem_post(&harness_arrived);
}

void harness_wait(void) {
    char byte = 0;
    harness_arrive();
    if (read(harness_gate[0], &byte, 1) != 1)
        abort();
}

static probe_function harness_find(const char *name) {
    for (size_t i = 0; name && i < harness_probe_count; i++)
        if (strcmp(harness_probes[i].name, name) == 0)
            return harness_probes[i].function;
    fprintf(stderr, "victim: no probe %s\n", name ? name : "");
    abort();
}

static void harness_note(long result) {
    size_t at = 0;
    while (at < harness_seen_count && harness_seen[at] < result)
        at++;
    if (harness_seen_count < MAX_SEEN && (at == harness_seen_count || harness_seen[at] != result)) {
        memmove(harness_seen + at + 1, harness_seen + at,
                (harness_seen_count++ - at) * sizeof result);
        harness_seen[at] = result;
    }
}

static void *harness_spin(void *context) {
    runner *self = context;
    for (;; __atomic_store_n(&self->calls, self->calls + 1, __ATOMIC_RELEASE)) {
        long result = self->probe(self->argument);
        if (result == self->latest_result && self->calls)
            continue;
        pthread_mutex_lock(&harness_lock);
        harness_note(self->latest_result = result);
        pthread_mutex_unlock(&harness_lock);
    }
    return NULL;
}

static void *harness_run_once(void *context) {
    runner *self = context;
    self->argument = self->probe(self->argument);
    return NULL;
}

/* Returns when every thread has begun and finished a call. */
static void harness_await_calls(void) {
    static unsigned long before[MAX_THREADS];
    for (size_t i = 0; i < harness_runner_count; i++)
        before[i] = __atomic_load_n(&harness_runners[i].calls, __ATOMIC_ACQUIRE);
    for (size_t i = 0; i < harness_runner_count; i++)
        while (__atomic_load_n(&harness_runners[i].calls, __ATOMIC_ACQUIRE) < before[i] + 2)
            usleep(100);
}

static void harness_take_seen(int prints) {
    harness_await_calls();
    pthread_mutex_lock(&harness_lock);
    for (size_t i = 0; prints && i < harness_seen_count; i++)
        printf("%s%ld", i ? " " : "", harness_seen[i]);
    harness_seen_count = 0;
    /* A thread notes a result only when it changes, so the next `seen` starts with the current. */
    for (size_t i = 0; i < harness_runner_count; i++)
        harness_note(harness_runners[i].latest_result);
    pthread_mutex_unlock(&harness_lock);
}

static long harness_number(void) {
    const char *word = strtok(NULL, " ");
    return word ? strtol(word, NULL, 0) : 0;
}

static void harness_start_spinning(void) {
    probe_function probe = harness_find(strtok(NULL, " "));
    long count = harness_number();
    long argument = harness_number();
    for (pthread_t thread; count > 0; count--) {
        runner *next = &harness_runners[harness_runner_count++];
        *next = (runner){.probe = probe, .argument = argument};
        if (pthread_create(&thread, NULL, harness_spin, next) != 0)
            abort();
    }
    harness_await_calls();
}

static void harness_fork(void) {
    pid_t child = fork();
    if (child != 0) {
        waitpid(child, NULL, 0);
        _exit(0);
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    harness_runner_count = 0;
    printf("%d", getpid());
}

static void *harness_serve(void *answer);

static void harness_obey(char *line) {
    const char *word = strtok(line, " ");
    pthread_t thread;
    if (strcmp(word, "spin") == 0) {
        harness_start_spinning();
    } else if (strcmp(word, "seen") == 0 || strcmp(word, "fresh") == 0) {
        if (*word == 'f')
            harness_take_seen(0);
        harness_take_seen(1);
    } else if (strcmp(word, "start") == 0) {
        harness_started.probe = harness_find(strtok(NULL, " "));
        harness_started.argument = harness_number();
        pthread_create(&harness_started_thread, NULL, harness_run_once, &harness_started);
        while (sem_wait(&harness_arrived) != 0) {
        }
    } else if (strcmp(word, "release") == 0) {
        if (write(harness_gate[1], "", 1) != 1 || pthread_join(harness_started_thread, NULL) != 0)
            abort();
        printf("%ld", harness_started.argument);
    } else if (strcmp(word, "linger") == 0) {
        harness_lingering = harness_find(strtok(NULL, " "));
    } else if (strcmp(word, "fork") == 0) {
        harness_fork();
    } else if (strcmp(word, "orphan") == 0) {
        pthread_create(&thread, NULL, harness_serve, NULL);
        pthread_exit(NULL);
    } else {
        probe_function probe = harness_find(word);
        printf("%ld", probe(harness_number()));
    }
}

static void *harness_serve(void *answer) {
    char line[256];
    for (;;) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        puts("");
        fflush(stdout);
        while (harness_lingering && poll(&input, 1, 0) <= 0)
            harness_lingering(0);
        ssize_t count = read(STDIN_FILENO, line, sizeof line);
        if (count <= 1)
            _exit(count == 0 ? 0 : 1);
        line[count - 1] = 0;
        harness_obey(line);
    }
    return answer;
}

int harness_main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sem_init(&harness_arrived, 0, 0);
    if (pipe(harness_gate) != 0)
        return 1;
    harness_serve(NULL);
    return 0;
}

__attribute__((weak)) int main(void) {
    return harness_main();
}
