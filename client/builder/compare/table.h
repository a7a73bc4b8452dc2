/* Writes the table of a patch file, as the macros of <hotpatch/patch.h> do. */
#pragma once

#include "elf/image.h"
#include "elf/object.h"
#include "elf/writer.h"

/* What a patch says of itself. The texts may be NULL. */
typedef struct {
    const char *name, *description;
    hp_strings cves;
    const char *module; /* what its places call the target */
} hp_identity;

/* What a patch holds and why, for its author. */
typedef struct {
    const char *action, *name, *why;
} hp_item;

typedef struct {
    HP_VECTOR(hp_item) items;
    hp_strings warnings;
    size_t bound; /* how many names it takes from the process */
} hp_summary;

typedef struct {
    hp_writer *writer;
    uint32_t entries, texts, texts_symbol;
} hp_table;

/* Begins with the identity, and the pin to the target's build ID. */
hp_error *hp_table_begin(hp_writer *writer, const hp_identity *identity, const hp_image *target,
                         hp_table *table);
hp_error *hp_table_add(hp_table *table, hp_entry entry);
/* Pins the first bytes of a range of the target's code. */
hp_error *hp_table_pin(hp_table *table, const char *module, const hp_image *target, hp_range code);
const char *hp_address_place(hp_arena *arena, const char *module, uint64_t address);
