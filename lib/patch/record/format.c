/* Encodes a record for the target, and decodes one that may have been forged. */
#include "patch/record/record.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static_assert(sizeof(hp_header) == 224, "stored format");
static_assert(sizeof(hp_site) == 128, "stored format");
static_assert(sizeof(hp_zone) == 24 && sizeof(hp_sealed) == 24 && sizeof(hp_label) == 24,
              "stored format");
static_assert(sizeof(hp_control) == 512 && sizeof(hp_fact) == 40, "stored format");
static_assert(sizeof(hp_dependency) == 64, "stored format");

static uint64_t store_text(hp_buffer *heap, const char *text) {
    return hp_put(heap, text, strlen(text) + 1);
}

hp_error *hp_record_encode(hp_arena *arena, const hp_record *record, hp_header *header,
                           hp_buffer *body) {
    *header = record->header;
    memcpy(header->magic, "HOTPATCH", sizeof header->magic);
    header->version = HP_RECORD_VERSION;
    header->machine = HP_RECORD_MACHINE;
    header->site_count = (uint32_t)record->sites.count;
    header->zone_count = (uint32_t)record->zones.count;
    header->sealed_count = (uint32_t)record->sealed.count;
    header->function_count = (uint32_t)record->functions.count;
    header->hook_count = (uint32_t)record->unload_hooks.count;
    header->fact_count = (uint32_t)record->facts.count;
    header->dependency_count = (uint16_t)record->dependencies.count;
    if (record->dependencies.count > UINT16_MAX)
        return hp_refuse("the patch relies on more than %u libraries", UINT16_MAX);

    hp_buffer heap = {.arena = arena};
    *body = (hp_buffer){.arena = arena};
    header->name.offset = store_text(&heap, record->header.name.text);
    header->description.offset = store_text(&heap, record->header.description.text);
    HP_EACH (site, &record->sites) {
        hp_site stored = *site;
        stored.place.offset = store_text(&heap, site->place.text);
        stored.value.offset = store_text(&heap, site->value.text);
        hp_put(body, &stored, sizeof stored);
    }
    hp_put(body, record->zones.items, record->zones.count * sizeof(hp_zone));
    HP_EACH (sealed, &record->sealed) {
        hp_put(body, &sealed->range, sizeof sealed->range);
        hp_put_integer(body, hp_put(&heap, sealed->copy.bytes, hp_size(sealed->range)), 8);
    }
    HP_EACH (function, &record->functions) {
        hp_put(body, &function->range, sizeof function->range);
        hp_put_integer(body, store_text(&heap, function->name), 8);
    }
    hp_put(body, record->unload_hooks.items, record->unload_hooks.count * sizeof(uint64_t));
    HP_EACH (fact, &record->facts) {
        hp_fact stored = *fact;
        stored.value.offset = store_text(&heap, fact->value.text);
        hp_put(body, &stored, sizeof stored);
    }
    HP_EACH (dependency, &record->dependencies) {
        hp_dependency stored = *dependency;
        stored.path.offset = store_text(&heap, dependency->path.text);
        stored.lacks_cookie = stored.is_lost = false;
        hp_put(body, &stored, sizeof stored);
    }
    hp_put(body, heap.bytes, heap.size);
    hp_put(body, NULL, 1);
    header->body = hp_span(record->header.body.start, body->size);
    return hp_arena_check(arena);
}

typedef struct {
    hp_arena *arena;
    const uint8_t *at, *end;
    bool is_sound;
} reader;

static void *take_array(reader *from, size_t count, size_t size, size_t *taken) {
    from->is_sound = from->is_sound && count <= (size_t)(from->end - from->at) / size;
    void *copy = from->is_sound ? hp_allocate(from->arena, count, size) : NULL;
    *taken = copy ? count : 0;
    if (!copy)
        return NULL;
    from->at += count * size;
    return memcpy(copy, from->at - count * size, count * size);
}

#define TAKE(from, vector, wanted)                                                                 \
    ((vector)->items = take_array(from, wanted, sizeof *(vector)->items, &(vector)->count))

/* What is left after the arrays holds the texts and copies, and ends with a zero. */
static const char *heap_at(reader *from, uint64_t offset, uint64_t size) {
    if (hp_span(offset, size).end < (uint64_t)(from->end - from->at))
        return (const char *)from->at + offset;
    from->is_sound = false;
    return "";
}

static bool is_sound_site(const hp_header *header, const hp_site *site) {
    return site->size > 0 && site->size <= HP_SITE_MAX && site->kind > HP_SITE_ANY &&
           site->kind < HP_SITE_KINDS && site->address < HP_USER_SPACE_END &&
           (!site->gate || (site->links % 8 == 0 && hp_contains(header->region, site->links)));
}

hp_error *hp_record_decode(hp_arena *arena, const hp_header *header, const uint8_t *body,
                           hp_record *record) {
    size_t size = hp_size(header->body);
    reader from = {arena, body, body + size, size > 0 && body[size - 1] == 0};
    if (header->machine != HP_RECORD_MACHINE)
        return hp_refuse(
            "it holds a patch record for %s, and this is hotpatch for " HP_MACHINE_NAME,
            hp_record_machine_name(header->machine));
    *record = (hp_record){.header = *header};
    TAKE(&from, &record->sites, header->site_count);
    TAKE(&from, &record->zones, header->zone_count);
    TAKE(&from, &record->sealed, header->sealed_count);
    TAKE(&from, &record->functions, header->function_count);
    TAKE(&from, &record->unload_hooks, header->hook_count);
    TAKE(&from, &record->facts, header->fact_count);
    TAKE(&from, &record->dependencies, header->dependency_count);
    HP_TRY(hp_arena_check(arena));
    record->header.name.text = heap_at(&from, header->name.offset, 0);
    record->header.description.text = heap_at(&from, header->description.offset, 0);
    HP_EACH (site, &record->sites) {
        site->place.text = heap_at(&from, site->place.offset, 0);
        site->value.text = heap_at(&from, site->value.offset, 0);
        from.is_sound = from.is_sound && is_sound_site(header, site);
    }
    HP_EACH (sealed, &record->sealed)
        sealed->copy.bytes =
            (const uint8_t *)heap_at(&from, sealed->copy.offset, hp_size(sealed->range));
    HP_EACH (function, &record->functions)
        function->name = heap_at(&from, hp_load(&function->name, 8), 0);
    HP_EACH (fact, &record->facts)
        fact->value.text = heap_at(&from, fact->value.offset, 0);
    HP_EACH (dependency, &record->dependencies) {
        dependency->path.text = heap_at(&from, dependency->path.offset, 0);
        dependency->lacks_cookie = dependency->is_lost = false;
    }
    if (!from.is_sound || header->status.intent > HP_REVERTING || record->sealed.count == 0 ||
        !hp_covers(record->sealed.items[0].range, header->frames))
        return hp_fail(HOTPATCH_DRIFT, "the patch record at %#" PRIx64 " is damaged",
                       header->address);
    return NULL;
}
