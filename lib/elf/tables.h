/* Where an image keeps its symbols, versions and dynamic relocations. */
#pragma once

#include "base/range.h"

#include <string.h>

typedef struct {
    const uint8_t *bytes; /* NULL if the image has no such table */
    size_t size;
    uint64_t address;
    const char *strings; /* the string table that its entries refer to; it ends with a zero */
    size_t strings_size;
} hp_elf_table;

typedef struct {
    hp_elf_table dynamic, dynsym, symtab, gnu_hash, versym, verdef;
    HP_VECTOR(hp_elf_table) relocations; /* those that the dynamic linker applies */
} hp_elf_tables;

typedef struct hp_image hp_image;

/* Fills image->tables from the section headers, or from the dynamic section if those were stripped.
 * Fails if a table cannot be read whole. */
hp_error *hp_find_tables(hp_image *image);
/* Copies `size` bytes at this offset. False if they do not lie within the table. */
static inline bool hp_table_read(const hp_elf_table *table, uint64_t offset, void *entry,
                                 size_t size) {
    if (hp_span(offset, size).end > table->size)
        return false;
    memcpy(entry, table->bytes + offset, size);
    return true;
}
#define HP_TABLE_ENTRY(table, index, entry)                                                        \
    hp_table_read(table, (index) * sizeof *(entry), entry, sizeof *(entry))
/* NULL for an offset outside the string table. */
static inline const char *hp_table_string(const hp_elf_table *table, uint64_t offset) {
    return offset < table->strings_size ? table->strings + offset : NULL;
}
/* The indexes of the dynamic symbols that may have this name, by the GNU hash table. Without one,
 * all indexes. */
hp_range hp_hash_bucket(const hp_elf_tables *tables, const char *name);
/* The indexes that are in no bucket, which are those of most undefined symbols. They end at
 * UINT64_MAX if no bucket has any. */
hp_range hp_unhashed_symbols(const hp_elf_tables *tables);
