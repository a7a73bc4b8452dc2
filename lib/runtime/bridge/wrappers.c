/* This code runs in targets. It answers as the C library does, and for patches too. It is copied
 * as it is, so it may have no relocations, imports or writable data. */
#include "runtime/bridge/table.h"

#include <link.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

/* The start of struct dl_find_object, which older headers lack. */
typedef struct {
    uint64_t flags, start, end;
    const void *link_map, *eh_frame_hdr;
} found_object;

typedef int visitor(struct dl_phdr_info *library, size_t size, void *context);

typedef struct {
    visitor *visit;
    void *context;
    int result;
} iteration;

EXPORTED int hotpatch_find_object(void *address, found_object *found);
EXPORTED int hotpatch_iterate_phdr(visitor *visit, void *context);

// NOLINTBEGIN(performance-no-int-to-ptr): the table holds addresses as numbers

extern const char image_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static const hp_bridge_table *table(void) {
    return (const hp_bridge_table *)((uintptr_t)image_start - sizeof(hp_bridge_table));
}

static const hp_bridge_entry *entry_at(size_t index) {
    const hp_bridge_entry *entry = &table()->entries[index];
    return index < HP_BRIDGE_CAPACITY && __atomic_load_n(&entry->is_complete, __ATOMIC_ACQUIRE)
               ? entry
               : NULL;
}

int hotpatch_find_object(void *address, found_object *found) {
    int (*original)(void *, found_object *) =
        (int (*)(void *, found_object *))table()->header.originals[HP_FIND_OBJECT];
    int result = original(address, found);
    const hp_bridge_entry *entry = NULL;
    for (size_t i = 0; result != 0 && (entry = entry_at(i)); i++) {
        if ((uintptr_t)address < entry->start || (uintptr_t)address >= entry->end)
            continue;
        *found = (found_object){0, entry->start, entry->end, entry->link_map, entry->eh_frame_hdr};
        result = 0;
    }
    return result;
}

/* Called for the first library, of which it takes the counts of loads and unloads. */
static int visit_patches(struct dl_phdr_info *first, size_t size, void *context) {
    iteration *outer = context;
    const hp_bridge_entry *entry = NULL;
    for (size_t i = 0; outer->result == 0 && (entry = entry_at(i)); i++) {
        struct dl_phdr_info patch = {.dlpi_addr = entry->start,
                                     .dlpi_name = table()->header.name,
                                     .dlpi_phdr = entry->segments,
                                     .dlpi_phnum = sizeof entry->segments / sizeof *entry->segments,
                                     .dlpi_adds = first->dlpi_adds,
                                     .dlpi_subs = first->dlpi_subs};
        outer->result =
            outer->visit(&patch, size < sizeof patch ? size : sizeof patch, outer->context);
    }
    return 1;
}

int hotpatch_iterate_phdr(visitor *visit, void *context) {
    int (*original)(visitor *, void *) =
        (int (*)(visitor *, void *))table()->header.originals[HP_ITERATE_PHDR];
    iteration outer = {visit, context, original(visit, context)};
    /* Through the library again: libgcc's visitor counts on its lock to guard a cache. */
    if (outer.result == 0)
        original(visit_patches, &outer);
    return outer.result;
}

// NOLINTEND(performance-no-int-to-ptr)
