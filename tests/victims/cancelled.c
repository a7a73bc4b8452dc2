/* A thread is cancelled within f. Its clean-up handler lies beyond that frame. */
static long cleaned;

OPAQUE long f(long x) {
    if (x < 0)
        pause();
    return 0;
}

static void clean(void *unused) {
    cleaned++;
}

static void *run(void *unused) {
    pthread_cleanup_push(clean, NULL);
    f(0);
    pthread_cleanup_pop(0);
    return NULL;
}

PROBE(cancel) {
    pthread_t thread;
    void *result = NULL;
    pthread_create(&thread, NULL, run, NULL);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    return cleaned * 10 + (result == PTHREAD_CANCELED);
}
