#include "tests/support/schedule.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

enum {
    MAX_JOBS_PER_PROCESSOR = 3,
    SAMPLE_MS = 100,
    /* How long a job's killed processes get to exit, so that their processor time is counted. */
    REAP_MS = 100
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* How long these processors have been idle since the boot, in all. */
static double idle_seconds(const cpu_set_t *processors) {
    FILE *file = fopen("/proc/stat", "re");
    char line[256];
    double ticks = 0;
    while (file && fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        char *at = line + 3;
        if (*at == ' ' || !CPU_ISSET(strtoul(at, &at, 10), processors))
            continue;
        for (int field = 0; field < 3; field++) /* user, nice and system come before idle */
            at += 1 + strcspn(at + 1, " ");
        ticks += strtod(at, NULL);
    }
    if (file)
        fclose(file);
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

static void report_time(const job *row, double elapsed) {
    const char *threshold = getenv("SLOWER_THAN");
    struct rusage usage;
    if (!threshold || elapsed < strtod(threshold, NULL))
        return;
    for (int waited = 0; waited < REAP_MS;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        if (reaped < 0)
            break;
        waited += reaped == 0 && usleep(1000) == 0;
    }
    getrusage(RUSAGE_CHILDREN, &usage);
    printf("%6.2f s, %6.2f s of processor time: %s %s, row %d\n", elapsed,
           seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), strrchr(row->file, '/') + 1,
           row->name, row->row);
}

/* Adopts the job's orphans, since only the time of reaped processes is counted. */
static bool supervise(const job *row, bool (*passes)(const job *)) {
    double start = now();
    int status = 0;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t runner = fork();
    if (runner == 0) {
        bool has_passed = passes(row);
        fflush(stdout);
        _exit(!has_passed);
    }
    for (pid_t reaped = 0; reaped != runner;)
        if ((reaped = wait(&status)) < 0)
            return false;
    if (WIFSIGNALED(status))
        printf("FAILED %s, row %d: its runner got signal %d\n", row->name, row->row,
               WTERMSIG(status));
    report_time(row, now() - start);
    fflush(stdout);
    return runner > 0 && status == 0;
}

typedef struct {
    cpu_set_t processors;
    long usual, most; /* jobs at once */
    long running;
    int failed;
    double sampled_at, idle_at_sample;
    sigset_t child_signal, original_mask;
} scheduler;

/* True at most once a sample, when half a processor or more went unused during it. */
static bool has_idle_processor(scheduler *self) {
    double span = now() - self->sampled_at;
    if (span < SAMPLE_MS / 1e3)
        return false;
    double idle = idle_seconds(&self->processors) - self->idle_at_sample;
    self->sampled_at += span;
    self->idle_at_sample += idle;
    return idle >= span / 2;
}

/* Returns when a job has ended, or after one sample. */
static void reap(scheduler *self) {
    int status = 0;
    sigtimedwait(&self->child_signal, NULL, &(struct timespec){.tv_nsec = SAMPLE_MS * 1000000L});
    while (waitpid(-1, &status, WNOHANG) > 0) {
        self->running--;
        self->failed += status != 0;
    }
}

static void await_all(scheduler *self) {
    while (self->running > 0)
        reap(self);
}

static void start(scheduler *self, const job *row, bool (*passes)(const job *)) {
    pid_t supervisor = fork();
    if (supervisor == 0) {
        /* Victims check their signal mask, so they must inherit nobody's. */
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        _exit(!supervise(row, passes));
    }
    self->running += supervisor > 0;
    self->failed += supervisor < 0;
}

int run_jobs(const job *jobs, size_t count, bool (*passes)(const job *)) {
    scheduler self = {.sampled_at = now()};
    long fixed = getenv("JOBS") ? strtol(getenv("JOBS"), NULL, 10) : 0;
    long processors = sched_getaffinity(0, sizeof self.processors, &self.processors) == 0
                          ? CPU_COUNT(&self.processors)
                          : 1;
    self.usual = fixed > 0 ? fixed : processors;
    self.most = fixed > 0 ? fixed : processors * MAX_JOBS_PER_PROCESSOR;
    self.idle_at_sample = idle_seconds(&self.processors);
    sigemptyset(&self.child_signal);
    sigaddset(&self.child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &self.child_signal, &self.original_mask);
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].runs_alone || (i > 0 && jobs[i - 1].runs_alone))
            await_all(&self);
        while (self.running >= self.usual &&
               !(has_idle_processor(&self) && self.running < self.most))
            reap(&self);
        start(&self, &jobs[i], passes);
    }
    await_all(&self);
    sigprocmask(SIG_SETMASK, &self.original_mask, NULL);
    return self.failed;
}
