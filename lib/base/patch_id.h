/* Native and Java patches alike are known by a name, and by a hash of their content. */
#pragma once

#include "base/error.h"

#include <sha2.h>

enum {
    HP_MAX_NAME_LENGTH = 255
};

hp_error *hp_check_name(const char *name);
void hp_hash(const void *bytes, size_t size, uint8_t hash[static SHA256_DIGEST_LENGTH]);
/* `advice` is the way to give the new patch another name. */
hp_error *hp_name_is_taken(const char *name, const char *advice);
