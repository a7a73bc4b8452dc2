/* A library with an exported and a static thread-local variable. */

__thread long in_library = 1;
static __thread volatile long private_one = 2;

void set_library(long x) {
    in_library = x;
    private_one = 3;
}
