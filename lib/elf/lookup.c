#include "elf/lookup.h"

#include <string.h>

/* The name of the symbol at this index if the image defines it and its name begins so; else NULL.
 */
static const char *defined_name(const hp_elf_table *table, uint64_t index, const char *start,
                                Elf64_Sym *symbol) {
    const char *name = HP_TABLE_ENTRY(table, index, symbol) && symbol->st_shndx != SHN_UNDEF
                           ? hp_table_string(table, symbol->st_name)
                           : NULL;
    return name && *name == *start && strncmp(name, start, strlen(start)) == 0 ? name : NULL;
}

/* Advances `indexes` past the next dynamic symbol that defines the name. */
static bool next_export(const hp_image *image, const char *name, hp_range *indexes,
                        Elf64_Sym *symbol) {
    const hp_elf_table *table = &image->tables.dynsym;
    while (indexes->start < hp_min(indexes->end, table->size / sizeof *symbol)) {
        const char *known = defined_name(table, indexes->start++, name, symbol);
        if (known && !known[strlen(name)])
            return true;
    }
    return false;
}

bool hp_image_defines(const hp_image *image, const char *name) {
    const hp_elf_table *table = &image->tables.symtab;
    hp_range indexes = hp_hash_bucket(&image->tables, name);
    size_t length = strlen(name);
    Elf64_Sym symbol;
    if (next_export(image, name, &indexes, &symbol))
        return true;
    for (size_t i = 0; i < table->size / sizeof symbol; i++) {
        const char *known = defined_name(table, i, name, &symbol);
        if (known && (!known[length] || known[length] == '.'))
            return true;
    }
    return false;
}

static bool has_name_among(const hp_elf_table *table, hp_range indexes, const char *const *names,
                           size_t count) {
    Elf64_Sym symbol;
    for (uint64_t at = indexes.start; at < indexes.end && HP_TABLE_ENTRY(table, at, &symbol);
         at++) {
        const char *name = hp_table_string(table, symbol.st_name);
        for (size_t i = 0; name && i < count; i++)
            if (*name == *names[i] && strcmp(name, names[i]) == 0)
                return true;
    }
    return false;
}

bool hp_image_mentions(const hp_image *image, const char *const *names, size_t count) {
    const hp_elf_tables *tables = &image->tables;
    hp_range unhashed = hp_unhashed_symbols(tables);
    for (size_t i = 0; unhashed.end != UINT64_MAX && i < count; i++)
        if (has_name_among(&tables->dynsym, hp_hash_bucket(tables, names[i]), &names[i], 1))
            return true;
    return has_name_among(&tables->dynsym, unhashed, names, count);
}

uint64_t hp_image_exported_function(const hp_image *image, const char *name) {
    hp_range indexes = hp_hash_bucket(&image->tables, name);
    Elf64_Sym symbol;
    return next_export(image, name, &indexes, &symbol) && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC
               ? symbol.st_value
               : 0;
}

hp_error *hp_image_export_slots(hp_arena *arena, const hp_image *image, const char *name,
                                hp_addresses *slots) {
    hp_range indexes = hp_hash_bucket(&image->tables, name);
    Elf64_Sym symbol;
    while (next_export(image, name, &indexes, &symbol))
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
            HP_PUSH(arena, slots,
                    image->tables.dynsym.address + (indexes.start - 1) * sizeof symbol +
                        offsetof(Elf64_Sym, st_value));
    return NULL;
}
