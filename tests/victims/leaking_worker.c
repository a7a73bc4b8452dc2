/* Preloaded into hotpatchd: each process that it forks leaks, and adds a byte to ./forks. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile block;

/* Several blocks, because a stale pointer on the stack could hide one. */
static void leak(void) {
    for (int i = 0; i < 8; i++)
        block = malloc(4242);
    int fd = open("forks", O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (write(fd, "x", 1) != 1)
        abort();
    close(fd);
}

__attribute__((constructor)) static void install(void) {
    pthread_atfork(NULL, NULL, leak);
}
