#include "base/patch_id.h"

#include <string.h>

hp_error *hp_check_name(const char *name) {
    if (!*name || strlen(name) > HP_MAX_NAME_LENGTH)
        return hp_refuse("a patch's name must have 1 to %d bytes", HP_MAX_NAME_LENGTH);
    return NULL;
}

void hp_hash(const void *bytes, size_t size, uint8_t hash[static SHA256_DIGEST_LENGTH]) {
    SHA2_CTX context;
    SHA256Init(&context);
    SHA256Update(&context, bytes, size);
    SHA256Final(hash, &context);
}

hp_error *hp_name_is_taken(const char *name, const char *advice) {
    return hp_refuse("the name %s is taken by a patch with different content; revert that first, "
                     "%s, or swap all patches with --replace",
                     name, advice);
}
