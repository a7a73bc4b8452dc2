/* Floating-point values that C++ wraps, and one that a library defines. `sum` adds six of them. */
#include "harness.h"

#include <array>
#include <atomic>

extern "C" double library_rate;

namespace shop {
struct base {
    double inherited = 5;
};

struct derived : base {
    float own = 5;
    static double shared;
};

double derived::shared = 5;
derived object;
} // namespace shop

std::atomic<double> atomic_rate{5};
std::array<float, 4> rates{5, 5, 5, 5};

PROBE(sum) {
    return static_cast<long>(shop::derived::shared + shop::object.inherited + shop::object.own +
                             atomic_rate.load() + rates[2] + library_rate);
}
