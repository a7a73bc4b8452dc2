/* Functions and variables whose change could miss its aim. It links to tests/victims/interposed.c.
 */
#include "harness.h"

#include <stdbool.h>

extern int limit;
int library_limit(void);
int use_helper(int n);

OPAQUE int helper(int n) {
    return n * 5;
}

int too_big(long n) {
    return n * n + n > 4242;
}

OPAQUE long one_more(long n) {
    return n + 1;
}

OPAQUE long two_more(long n) {
    return n + 2;
}

OPAQUE long outer(long n) {
    return one_more(n * n + n * 77) * n;
}

OPAQUE double half(double real) {
    return real / 2;
}

OPAQUE bool is_large(long n) {
    return n > 3;
}

OPAQUE int narrow(long n) {
    return (int)n * 3 + 1;
}

OPAQUE _Noreturn void die(void) {
    puts("dying");
    exit(1);
}

PROBE(too_big) {
    return too_big(x);
}

PROBE(outer) {
    return outer(x);
}

PROBE(narrow) {
    return narrow(x);
}

PROBE(limits) {
    return limit * 100 + library_limit();
}

PROBE(helper) {
    return use_helper((int)x);
}

PROBE(die) {
    die();
}
