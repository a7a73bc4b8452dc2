/* This function parses each Content-Length. */
#include "kinds.h"

static long parse_offset(const unsigned char *text, size_t size) {
    long value = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text[i] - '0', &value))
            return -1;
    return size ? value : -1;
}

PATCH("ngx_atoof", parse_offset, long, (const unsigned char *text, size_t size), (text, size));
