/* C can replace only C. The Go server calls this function through cgo for each request. */
#include "kinds.h"

static long add_in_c(long first, long second) {
    return first + second;
}

PATCH("add", add_in_c, long, (long first, long second), (first, second));
