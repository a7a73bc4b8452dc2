/* Lives for a few milliseconds, and meanwhile forks, spawns, loads a library or calls exec, so that
 * automatic patching meets it in every state. Usage: [NAP_US=1000] restless SEED LIVES
 * With THREADS it also starts threads, and may call exec from one. With PLUGIN, `f` is that of
 * ./libf.so, which it unloads and loads again.
 * It prints a + for each life in which it saw the patch, and fails if anything went wrong. */
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef THREADS
#define THREADS 0
#endif
#ifndef PLUGIN
#define PLUGIN 0
#endif

long f(long x);

__attribute__((noinline, weak)) long f(long x) {
    return x + 1;
}

static long call_f(void *library) {
    long (*function)(long) = f;
    if (PLUGIN)
        *(void **)&function = dlsym(library, "f");
    long answer = function(0);
    if (answer != 1 && answer != 2)
        abort();
    return answer;
}

static void *help(void *library) {
    for (int calls = 0; calls < 100; calls++)
        call_f(library);
    return NULL;
}

static void live(unsigned *seed) {
    long answer = 1;
    const char *nap = getenv("NAP_US");
    void *plugin = PLUGIN ? dlopen("./libf.so", RTLD_NOW) : NULL;
    for (int steps = rand_r(seed) % 40; steps > 0; steps--) {
        pthread_t helper;
        if (THREADS && pthread_create(&helper, NULL, help, plugin) != 0)
            abort();
        answer = call_f(plugin);
        if (THREADS)
            pthread_join(helper, NULL);
        bool reloads = PLUGIN && rand_r(seed) % 12 == 0;
        if (reloads)
            dlclose(plugin);
        if (steps % 8 == 0)
            dlclose(dlopen("libm.so.6", RTLD_NOW));
        if (reloads)
            plugin = dlopen("./libf.so", RTLD_NOW);
        usleep(nap ? (useconds_t)strtoul(nap, NULL, 10) : 1000);
    }
    if (answer == 2 && write(STDOUT_FILENO, "+", 1) != 1)
        abort();
}

static void *start_next_life(void *arguments) {
    execv(*(char **)arguments, arguments);
    _exit(1);
}

static void await(pid_t pid) {
    int status = -1;
    if (waitpid(pid, &status, 0) != pid || status != 0)
        abort();
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    unsigned seed = (unsigned)strtoul(argv[1], NULL, 10);
    long lives = strtol(argv[2], NULL, 10);
    char next_seed[16];
    char lives_left[24];
    pid_t pid = 0;
    snprintf(next_seed, sizeof next_seed, "%d", rand_r(&seed));
    snprintf(lives_left, sizeof lives_left, "%ld", lives - 1);
    if (lives > 0 && rand_r(&seed) % 3 == 0 && (pid = fork()) == 0) {
        live(&seed);
        return 0;
    }
    if (lives > 0 && !pid &&
        posix_spawn(&pid, argv[0], NULL, NULL, (char *[]){argv[0], next_seed, (char[]){"0"}, NULL},
                    environ) != 0)
        return 1;
    live(&seed);
    if (lives == 0)
        return 0;
    await(pid);
    char *arguments[] = {argv[0], next_seed, lives_left, NULL};
    pthread_t heir;
    if (!THREADS || rand_r(&seed) % 2)
        start_next_life(arguments);
    if (pthread_create(&heir, NULL, start_next_life, arguments) == 0)
        pthread_join(heir, NULL);
    return 1;
}
