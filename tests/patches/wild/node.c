/* libuv reads each request into a buffer that this function describes. */
#include "kinds.h"

typedef struct {
    char *base;
    size_t size;
} buffer;

static buffer make_buffer(char *base, unsigned size) {
    return (buffer){base, size};
}

PATCH("uv_buf_init", make_buffer, buffer, (char *base, unsigned size), (base, size));
