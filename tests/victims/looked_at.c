/* Functions and variables for the commands that show a process. */
#include "harness.h"

#include <stdbool.h>

enum colour {
    RED,
    GREEN = 5,
    NONE = -1
};

double rate = 0.1 + 0.2;
unsigned long most = -1UL;
bool is_open = true;
const char *greeting = "hello\n\033[2J";
short grid[2][3] = {{1, 2, 3}, {4, 5, -6}};
int many[500] = {[321] = 77};
long (*handler)(long) = labs;

struct settings {
    short id;
    enum colour colour, other;
    int small : 3;
    unsigned wide : 13;
    char name[8];
    struct {
        float limits[2];
    } inner;
    struct settings *next;
} config = {7, GREEN, NONE, -2, 5000, "shop", {{1.5F, 2.5F}}, &config};

#ifndef __clang__
struct __attribute__((scalar_storage_order("big-endian"))) {
    short port;
} wire = {80};
#endif

OPAQUE long f(long x) {
    return x + 1;
}

OPAQUE long g(long x) {
    return x + 1000;
}

OPAQUE long note(long x) {
    return config.id = (short)x;
}

OPAQUE long check(long x) {
    if (x > 77)
        return note(x) * 3;
    return f(x) * 5;
}

/* Its call is a jump, and too far for a short one. */
OPAQUE long pass_on(const char *text) {
    return sysconf(*text);
}

PROBE(f) {
    return f(x);
}

PROBE(check) {
    return check(x);
}

PROBE(pass_on) {
    return pass_on("\1");
}

PROBE(parent) {
    return getppid() + x;
}

static void *call_often(void *count) {
    for (long i = 0; i < *(long *)count; i++)
        f(i);
    return NULL;
}

/* Eight threads call f that often. */
PROBE(crowd) {
    pthread_t threads[8];
    for (size_t i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, call_often, &x);
    for (size_t i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
