/* Obeys the lines "begin" and "finish"; the latter prints a checksum for each variant. Meanwhile a
 * thread does the same work without pause, so that the switch meets calls that are under way. */
#include "host.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void checksum_add(uint32_t *sum, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        *sum = *sum * 31 + ((const uint8_t *)bytes)[i];
}

void require(int condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "failed: %s\n", what);
    _exit(EXIT_FAILURE);
}

static void *keep_working(void *unused) {
    for (int variant = 0;; variant = (variant + 1) % VARIANTS) {
        void *work = work_begin(variant);
        usleep(1000);
        work_finish(work);
    }
    return unused;
}

int main(void) {
    void *work[VARIANTS] = {0};
    pthread_t thread;
    /* The first use initialises the library, which not every library does safely in two threads. */
    work_finish(work_begin(0));
    require(pthread_create(&thread, NULL, keep_working, NULL) == 0, "starting a thread");
    for (char line[16]; fgets(line, sizeof line, stdin); puts("."), fflush(stdout)) {
        for (int i = 0; i < VARIANTS; i++) {
            if (strcmp(line, "begin\n") == 0)
                work[i] = work_begin(i);
            else
                printf("%08x ", work_finish(work[i]));
        }
    }
    _exit(EXIT_SUCCESS);
}
