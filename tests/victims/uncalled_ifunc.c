/* A library with an IFUNC that nothing imports. */

static long chosen(long x) {
    return x + 40;
}

static void *choose(void) {
    return chosen;
}

long never_called(long) __attribute__((ifunc("choose")));
