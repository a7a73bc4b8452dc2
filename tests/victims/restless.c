/* Lives for a few milliseconds, and meanwhile forks, spawns, loads a library or calls exec, so that
 * automatic patching meets it in every state. Usage: restless SEED LIVES
 * It prints a + for each life in which it saw the patch, and fails if anything went wrong. */
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

long f(long x);

__attribute__((noinline, weak)) long f(long x) {
    return x + 1;
}

static void live(unsigned *seed) {
    long answer = 1;
    for (int steps = rand_r(seed) % 40; steps > 0; steps--) {
        answer = f(0);
        if (answer != 1 && answer != 2)
            abort();
        if (steps % 8 == 0)
            dlclose(dlopen("libm.so.6", RTLD_NOW));
        usleep(1000);
    }
    if (answer == 2 && write(STDOUT_FILENO, "+", 1) != 1)
        abort();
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
    execv(argv[0], (char *[]){argv[0], next_seed, lives_left, NULL});
    return 1;
}
