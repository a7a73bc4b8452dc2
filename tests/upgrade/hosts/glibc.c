/* Wide scanf, glob and gettext, with a thread asleep on a condition variable meanwhile.
 * Not linted: its header is in another folder. */
#define _GNU_SOURCE
#include "host.h"

#include <glob.h>
#include <libintl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t sleeper;
    int variant, is_released;
} waiting;

static void *sleep_until_released(void *context) {
    waiting *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->is_released)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void *work_begin(int variant) {
    waiting *self = malloc(sizeof *self);
    *self = (waiting){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .variant = variant};
    require(pthread_create(&self->sleeper, NULL, sleep_until_released, self) == 0, "a thread");
    return self;
}

/* The bytes after the terminator count too. */
static void scan(uint32_t *sum, int variant) {
    static const wchar_t *const formats[VARIANTS] = {L"%d %s %lf",  L"%i %[a-z] %lf",
                                                     L"%x %5s %lf", L"%u %ls %le",
                                                     L"%o %5c %lg", L"%d %[^ ] %la"};
    _Alignas(wchar_t) char text[64];
    int number = 0;
    double fraction = 0;
    memset(text, '.', sizeof text);
    require(swscanf(L"17 words 2.5e3", formats[variant], &number, text, &fraction) == 3, "swscanf");
    checksum_add(sum, text, sizeof text);
    checksum_add(sum, &number, sizeof number);
    checksum_add(sum, &fraction, sizeof fraction);
}

uint32_t work_finish(void *work) {
    waiting *self = work;
    uint32_t sum = 0;
    glob_t found;
    pthread_mutex_lock(&self->lock);
    self->is_released = 1;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->sleeper, NULL);
    scan(&sum, self->variant);
    require(glob("./[no]*/mod*", 0, NULL, &found) == 0, "glob");
    for (size_t i = 0; i < found.gl_pathc; i++)
        checksum_add(&sum, found.gl_pathv[i], strlen(found.gl_pathv[i]));
    globfree(&found);
    checksum_add(&sum, dgettext("libc", "Success"), strlen("Success"));
    free(self);
    return sum;
}
