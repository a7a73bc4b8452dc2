/* Each answer is the hash of the request's query. */
#include "kinds.h"

static unsigned hash(const char *text, int size) {
    unsigned value = 5381;
    for (int i = 0; i < size; i++)
        value = value * 33 + (unsigned)text[i];
    return value;
}

PATCH("hash_djb2", hash, unsigned, (const char *text, int size), (text, size));
