/* Overloads, and a function in an anonymous namespace. */
#include "harness.h"

#include <string>

namespace shop {
struct Cart {
    OPAQUE long total(int) const {
        return 1;
    }

    OPAQUE long total(const std::string &, double) {
        return 10;
    }

    OPAQUE long count() {
        return 100;
    }
};
} // namespace shop

namespace {
__attribute__((noipa)) long hidden(long) {
    return 1000;
}
} // namespace

PROBE(all) {
    shop::Cart cart;
    return cart.total(1) + cart.total("a", 1) + cart.count() + hidden(0);
}
