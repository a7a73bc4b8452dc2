/* A library with two versions of f. */
#include "harness.h"

__attribute__((symver("f@V1"))) long f_old(void) {
    return 1;
}

__attribute__((symver("f@@V2"))) long f_new(void) {
    return 10;
}
