/* Writes the table of a patch file, as the macros of <hotpatch/patch.h> do. */
#pragma once

#include "base/provenance.h"
#include "client/builder/compare/summary.h"
#include "client/builder/output/writer.h"
#include "elf/image.h"
#include "elf/object.h"

/* The name and purpose of a patch. The texts may be NULL. */
typedef struct {
    const char *name, *description;
    hp_strings cves;
    const char *module;    /* the target's name within the patch's places */
    hp_strings fixes;      /* the names of the diffs that it contains */
    hp_strings open_fixes; /* the CVEs that were left out, or the names of fixes that have none */
    const char *marks;     /* from hp_join_marks; `apply` tells by them what it supersedes */
    hp_provenance origin;  /* it is written if it names the tool */
} hp_patch_metadata;

typedef struct {
    hp_writer *writer;
    uint32_t entries, texts, texts_symbol;
} hp_table;

/* Starts the table with the metadata and the build ID of the target. */
hp_error *hp_table_begin(hp_writer *writer, const hp_patch_metadata *metadata,
                         const hp_image *target, hp_table *table);
/* Adds the metadata, except the module, to a table that was begun without it. */
hp_error *hp_table_describe(hp_table *table, const hp_patch_metadata *metadata);
hp_error *hp_table_add(hp_table *table, hp_entry entry);
/* Pins the first bytes of a range of the target's code. */
hp_error *hp_table_pin(hp_table *table, const char *module, const hp_image *target, hp_range code);
const char *hp_address_place(hp_arena *arena, const char *module, uint64_t address);
