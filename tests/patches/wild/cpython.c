/* The interpreter makes sizes and indexes with this function, several for each request. */
#include "kinds.h"

void *PyLong_FromLongLong(long long value);

static void *make_integer(long value) {
    return PyLong_FromLongLong(value);
}

PATCH("PyLong_FromSsize_t", make_integer, void *, (long value), (value));
