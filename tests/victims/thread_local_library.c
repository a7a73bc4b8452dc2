/* A library whose `total` keeps its arguments in scratch registers across a call that uses a
 * thread-local variable. gcc allows that only with TLS descriptors. */
__thread long calls;
static __thread volatile long first_private = 100;
static __thread volatile long second_private = 20;

__attribute__((noinline)) static long price(long x) {
    calls++;
    return x + 1;
}

long total(long a, long b, long c, long d) {
    long first = price(a);
    return first + b * c + d;
}

long set_locals(long x) {
    calls = x;
    return first_private + second_private;
}
