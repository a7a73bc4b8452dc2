/* For patches/hooks.c. Its probes put the main thread in some state; `inside` tells the test that
 * it has got there. Each such state lasts until the next line of input. */
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/wait.h>

long log_of_hooks, verdict;

OPAQUE long f(long x) {
    if (x)
        harness_wait();
    return 1;
}

PROBE(f) {
    return f(x);
}

PROBE(log) {
    return log_of_hooks;
}

PROBE(verdict) {
    return verdict = x;
}

PROBE(churn) {
    void *blocks[8];
    errno = 5;
    for (size_t i = 0; i < 8; i++)
        blocks[i] = malloc(2000 + 900 * i);
    for (size_t i = 0; i < 8; i++) {
        __asm__ volatile("" ::"r"(blocks[i]));
        free(blocks[i]);
    }
    for (int i = 0; i < 30; i++)
        __asm__ volatile("");
    return errno;
}

static void inside(void) {
    if (write(STDOUT_FILENO, "\n", 1) != 1)
        abort();
}

static void await_line(void) {
    char line[8];
    inside();
    if (read(STDIN_FILENO, line, sizeof line) < 0)
        abort();
}

PROBE(mutex) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    inside();
    return pthread_mutex_lock(&lock);
}

PROBE(condition) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    inside();
    while (x == 0)
        pthread_cond_wait(&never, &lock);
    return 0;
}

PROBE(semaphore) {
    sem_t never;
    sem_init(&never, 0, 0);
    inside();
    return sem_wait(&never);
}

PROBE(write) {
    static char full[1 << 20];
    int ends[2];
    inside();
    if (pipe(ends) == 0)
        while (write(ends[1], full, sizeof full) > 0) {
        }
    return 0;
}

PROBE(fgets) {
    char line[8];
    inside();
    return fgets(line, sizeof line, stdin) != NULL;
}

PROBE(getchar) {
    inside();
    return getchar() + 1;
}

PROBE(sleep) {
    inside();
    return sleep(1000);
}

static void wait_in_handler(int signal) {
    await_line();
}

/* As a server's child that was forked in a handler: the signal interrupted a wait. */
PROBE(handler) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    signal(SIGUSR1, wait_in_handler);
    raise(SIGUSR1);
    sigemptyset(&mask);
    return sigsuspend(&mask) + 1;
}

static int wait_in_comparison(const void *a, const void *b) {
    await_line();
    return 0;
}

PROBE(callback) {
    char letters[] = "ab";
    qsort(letters, 2, 1, wait_in_comparison);
    return letters[0] - 'a';
}

/* fork holds the lock on its handlers while they run. */
PROBE(atfork) {
    pthread_atfork(await_line, NULL, NULL);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return waitpid(child, NULL, 0) - child;
}

/* malloc_stats writes with the arena locked, and the signal for a broken pipe arrives there. */
PROBE(interrupted_malloc) {
    int ends[2];
    if (pipe(ends) != 0 || dup2(ends[1], STDERR_FILENO) < 0 || close(ends[0]) != 0)
        abort();
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = wait_in_handler}, NULL);
    malloc_stats();
    return 0;
}

static int pause_for_ever(void *unused) {
    for (;;)
        poll(NULL, 0, -1);
    return 0;
}

/* The other thread shares this one's thread-local storage, malloc's cache included. */
PROBE(bare_clone) {
    static char stack[65536];
    clone(pause_for_ever, stack + sizeof stack,
          CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, NULL);
    return probe_callback(0);
}
