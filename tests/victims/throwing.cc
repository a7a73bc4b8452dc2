/* f calls a function that throws for 1 and waits for 5. */
#include <stdexcept>

struct Own : std::runtime_error {
    Own() : runtime_error("own") {}
};

inline long &shared_count() {
    static long count;
    return count;
}

extern "C" {
long (*volatile callback)(long);

OPAQUE long thrower(long x) {
    if (x == 5)
        harness_wait();
    if (x == 1 || x == 5)
        throw Own();
    return shared_count() += 100;
}

OPAQUE long f(long x) {
    return thrower(x) + 1000;
}
}

static long attempt(long (*function)(long), long x) {
    try {
        return function(x);
    } catch (const Own &) {
        return -1;
    } catch (const std::exception &) {
        return -2;
    }
}

PROBE(f) {
    return attempt(f, x);
}

PROBE(callback) {
    return attempt(callback, x);
}

PROBE(count) {
    return thrower(0);
}
