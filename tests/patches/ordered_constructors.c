/* Each constructor appends a digit. Their order in the file is not that of their priorities. */
static volatile long digits;

__attribute__((constructor)) static void last(void) {
    digits = digits * 10 + 3;
}

__attribute__((constructor(1000))) static void second(void) {
    digits = digits * 10 + 2;
}

__attribute__((constructor(200))) static void first(void) {
    digits = digits * 10 + 1;
}

static long order(long n) {
    (void)n;
    return digits;
}

HOTPATCH_REPLACE("outer", order);
