#include "patch/request/bundle.h"

#include "elf/machine.h"

#include <string.h>

#define MAGIC "HPBUNDLE"
#define DAMAGED "the bundle is damaged: "

enum {
    VERSION = 1,
    MAGIC_SIZE = sizeof MAGIC - 1,
    FIELD_SIZE = sizeof(uint32_t),
    MAX_MODULES = 256
};

void hp_bundle_write(const hp_buffer *patches, size_t count, hp_buffer *file) {
    hp_put(file, MAGIC, MAGIC_SIZE);
    hp_put_integer(file, VERSION, FIELD_SIZE);
    hp_put_integer(file, count, FIELD_SIZE);
    for (size_t i = 0; i < count; i++) {
        hp_put_integer(file, patches[i].size, FIELD_SIZE);
        hp_put(file, patches[i].bytes, patches[i].size);
    }
}

bool hp_is_wanted_by_name(const hp_object_symbol *symbol) {
    return symbol->is_undefined && symbol->is_used && !symbol->bound_to;
}

typedef struct {
    const uint8_t *at, *end;
} reader;

static hp_error *take_field(reader *from, size_t *value) {
    if (from->end - from->at < FIELD_SIZE)
        return hp_refuse(DAMAGED "it is cut off");
    *value = hp_load(from->at, FIELD_SIZE);
    from->at += FIELD_SIZE;
    return NULL;
}

static hp_error *take_patch(hp_arena *arena, reader *from, const char *name, hp_bundle *bundle) {
    hp_request request;
    size_t size = 0;
    HP_TRY(take_field(from, &size));
    if (size > (size_t)(from->end - from->at))
        return hp_refuse(DAMAGED "it is cut off");
    HP_TRY(hp_request_from_patch(arena, name, from->at, size, &request));
    from->at += size;
    if (!request.build_id)
        return hp_refuse(DAMAGED "one of its patches is pinned to no build");
    if (bundle->count && hp_machine_of(request.object) != hp_machine_of(bundle->items->object))
        return hp_refuse(DAMAGED "it has patches for two architectures");
    HP_EACH (other, bundle)
        if (strcmp(other->build_id, request.build_id) == 0)
            return hp_refuse(DAMAGED "it has two patches for the build %s", request.build_id);
    HP_PUSH(arena, bundle, request);
    return NULL;
}

static bool uses_export_of(const hp_request *user, const hp_request *provider) {
    HP_EACH (export, &provider->exports)
        HP_EACH (symbol, &user->object->symbols)
            if (hp_is_wanted_by_name(symbol) && strcmp(symbol->name, export->name) == 0)
                return true;
    return false;
}

static bool waits_for_any(const hp_request *user, const hp_request *first, const hp_request *end) {
    for (const hp_request *other = first; other < end; other++)
        if (other != user && uses_export_of(user, other))
            return true;
    return false;
}

static hp_error *put_providers_first(hp_bundle *bundle) {
    const hp_request *end = bundle->items + bundle->count;
    HP_EACH (next, bundle) {
        hp_request *ready = next;
        while (ready < end && waits_for_any(ready, next, end))
            ready++;
        if (ready == end)
            return hp_refuse("the patch for %s and another call new functions of each other, so "
                             "neither can be loaded first",
                             next->module);
        hp_request chosen = *ready;
        memmove(next + 1, next, (size_t)(ready - next) * sizeof *next);
        *next = chosen;
    }
    return NULL;
}

static hp_error *take_patches(hp_arena *arena, const char *name, reader from, hp_bundle *bundle) {
    size_t version = 0;
    size_t count = 0;
    HP_TRY(take_field(&from, &version));
    if (version != VERSION)
        return hp_refuse("the bundle has format %zu, and this release reads format %d", version,
                         VERSION);
    HP_TRY(take_field(&from, &count));
    if (count == 0 || count > MAX_MODULES)
        return hp_refuse("the bundle has %zu modules; from 1 to %d are allowed", count,
                         MAX_MODULES);
    while (bundle->count < count)
        HP_TRY(take_patch(arena, &from, name, bundle));
    return from.at == from.end ? NULL : hp_refuse(DAMAGED "bytes follow its last patch");
}

hp_error *hp_bundle_read(hp_arena *arena, const char *name, const void *bytes, size_t size,
                         hp_bundle *bundle) {
    const uint8_t *start = bytes;
    hp_request only;
    *bundle = (hp_bundle){0};
    if (size < MAGIC_SIZE || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0) {
        HP_TRY(hp_request_from_patch(arena, name, bytes, size, &only));
        HP_PUSH(arena, bundle, only);
        return NULL;
    }
    if (size > HOTPATCH_MAX_PATCH_SIZE)
        return hp_refuse("the bundle is larger than %u MiB", HOTPATCH_MAX_PATCH_SIZE >> 20);
    HP_TRY(take_patches(arena, name, (reader){start + MAGIC_SIZE, start + size}, bundle));
    uint8_t hash[HP_HASH_SIZE];
    hp_hash(bytes, size, hash);
    HP_EACH (request, bundle) {
        request->name = bundle->items[0].name;
        memcpy(request->hash, hash, sizeof hash);
    }
    return put_providers_first(bundle);
}
