#include "client/builder/output/origin.h"

#include "client/builder/objects/provenance.h"

#include <pwd.h>
#include <sha2.h>
#include <stdlib.h>
#include <unistd.h>

static const char *name_of_user(hp_arena *arena) {
    const struct passwd *account = getpwuid(getuid());
    return account ? hp_format(arena, "%s", account->pw_name)
                   : hp_format(arena, "user %u", getuid());
}

void origin_begin(hp_arena *arena, hp_provenance *origin) {
    origin->tool = "hotpatch-build " HOTPATCH_VERSION;
    if (!origin->author)
        origin->author = getenv("HOTPATCH_AUTHOR");
    if (!origin->author)
        origin->author = name_of_user(arena);
}

hp_error *origin_add_file(hp_arena *arena, const char *name, const hp_buffer *contents,
                          hp_provenance *origin) {
    char hash[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data(contents->bytes, contents->size, hash);
    HP_PUSH(arena, &origin->sources, hp_format(arena, "%s, sha256 %s", name, hash));
    return NULL;
}

hp_error *origin_add_compilers(const hp_image *image, hp_provenance *origin) {
    HP_TRY(hp_image_compilers(image, &origin->compilers));
    hp_provenance_tidy(origin);
    return NULL;
}
