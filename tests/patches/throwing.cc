/* For victims/throwing.cc: throws, catches, and has a destructor and a constructor. */
#include <stdexcept>
#include <string>

struct Own : std::runtime_error {
    Own() : runtime_error("own") {}
};

inline long &shared_count() {
    static long count;
    return count;
}

extern "C" long thrower(long);

static std::string greeting(getpid() ? "constructed" : "");

struct Guard {
    ~Guard() {
        shared_count()++;
    }
};

static long fixed(long x) {
    Guard guard;
    if (x == 2)
        throw std::runtime_error("patch");
    if (x == 3)
        throw Own();
    if (x != 4)
        return thrower(x);
    try {
        return thrower(1);
    } catch (const Own &) {
        return (long)greeting.size();
    }
}

HOTPATCH_REPLACE("f", fixed);
