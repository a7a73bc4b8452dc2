/* The symbols that an image defines, and the slots that the dynamic linker fills for it. */
#pragma once

#include "arch/relocation.h"
#include "elf/image.h"

typedef struct {
    uint64_t address; /* or the offset of a thread-local variable */
    uint64_t size;
    const char *name;
    const char *version; /* or NULL */
    /* The source of a static symbol, without its folder; or NULL. Two files may have one name, so
     * symbols are from the same file only if these pointers are equal. */
    const char *file;
    uint8_t type;
    bool is_local, is_weak;
    bool is_exported;
    bool is_old_version; /* name@V, where name@@V is the default */
    uint32_t same_hash;  /* index of the next symbol in its hash bucket, plus one */
} hp_symbol;

typedef struct {
    uint64_t address;
    const hp_symbol *symbol;
    uint64_t reach; /* the highest end of this symbol and all before it */
} hp_symbol_entry;

typedef struct {
    hp_arena *arena;
    HP_VECTOR(hp_symbol) symbols;
    uint32_t *buckets;
    size_t bucket_count;
    HP_VECTOR(hp_symbol_entry) by_address; /* filled on first use */
} hp_symtab;

/* Joins the image's .dynsym with the .symtab of `debug`, or its own for NULL. After a failure the
 * table is empty. */
hp_error *hp_symtab_read(const hp_image *image, const hp_image *debug, hp_symtab *table);
/* Names a function of a stripped image. Earlier pointers to the table's symbols become invalid. */
hp_error *hp_symtab_add_function(hp_symtab *table, const char *name, hp_range range);

/* Symbols share a family if their names agree but for what a compiler appended: f, f.cold,
 * f.part.0. Pass NULL for the first of them. */
const hp_symbol *hp_symtab_family(const hp_symtab *table, const char *name,
                                  const hp_symbol *previous);
size_t hp_family_length(const char *name);
/* What follows the family's name: "", ".cold", ".part.0". */
const char *hp_symbol_suffix(const hp_symbol *symbol);
/* Whether the suffix only makes the name unique, as link-time optimisers do. */
bool hp_symbol_is_renamed(const hp_symbol *symbol);
bool hp_symbol_is_code(const hp_symbol *symbol);

/* The symbols that start in the range, by address. Of several at one address, the one that a person
 * would know comes last. */
const hp_symbol_entry *hp_symtab_within(hp_symtab *table, hp_range range, size_t *count);
const hp_symbol *hp_symtab_covering(hp_symtab *table, uint64_t address);

typedef enum {
    HP_NAME_ONLY,
    HP_WITH_PARAMETERS
} hp_name_detail;

/* NULL for a name that is not mangled. */
const char *hp_demangle(hp_arena *arena, const char *name, hp_name_detail detail);

typedef struct {
    uint64_t slot;
    hp_dynamic_kind kind;
    const char *name; /* "" if the relocation has no symbol */
    bool is_defined_here;
    uint64_t value; /* the symbol's, plus the addend */
} hp_import;

typedef HP_VECTOR(hp_import) hp_imports;

/* Sorted by slot. */
hp_error *hp_imports_read(const hp_image *image, hp_imports *imports);
