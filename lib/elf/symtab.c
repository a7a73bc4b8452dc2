#include "elf/symtab.h"

#include "arch/arch.h"

#include <stdlib.h>
#include <string.h>

/* Debian keeps libiberty's headers in a folder, and Fedora does not. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

enum {
    VERSION_INDEX = 0x7fff,
    VERSION_HIDDEN = 0x8000
};

/* Indexed by version number. */
static hp_error *read_version_names(const hp_image *image, hp_strings *names) {
    const hp_elf_table *table = &image->tables.verdef;
    Elf64_Verdef definition;
    Elf64_Verdaux first;
    for (uint64_t at = 0; table->size; at += definition.vd_next) {
        if (!hp_table_read(table, at, &definition, sizeof definition) ||
            !hp_table_read(table, at + definition.vd_aux, &first, sizeof first))
            return hp_refuse("its symbol versions are damaged");
        while (names->count <= definition.vd_ndx)
            HP_PUSH(image->arena, names, NULL);
        if (!(definition.vd_flags & VER_FLG_BASE))
            names->items[definition.vd_ndx] = hp_table_string(table, first.vda_name);
        if (definition.vd_next == 0)
            break;
    }
    return NULL;
}

/* Go and Rust have dots in ordinary names, so only the suffixes that compilers add count. */
size_t hp_family_length(const char *name) {
    static const char *const marks[] = {"cold",      "part",        "__part",    "isra",
                                        "constprop", "specialized", "argprom",   "argelim",
                                        "lto_priv",  "llvm",        "localalias"};
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
        size_t length = strcspn(dot + 1, ".");
        bool is_mark = length && strspn(dot + 1, "0123456789") == length;
        for (size_t i = 0; i < HP_COUNT(marks); i++)
            is_mark =
                is_mark || (strlen(marks[i]) == length && strncmp(dot + 1, marks[i], length) == 0);
        if (is_mark && dot > name)
            return (size_t)(dot - name);
    }
    return strlen(name);
}

static uint32_t *bucket_of(const hp_symtab *table, const char *name) {
    uint32_t hash = 5381;
    for (size_t i = 0, length = hp_family_length(name); i < length; i++)
        hash = hash * 33 + (uint8_t)name[i];
    return &table->buckets[hash % table->bucket_count];
}

const hp_symbol *hp_symtab_family(const hp_symtab *table, const char *name,
                                  const hp_symbol *previous) {
    if (table->bucket_count == 0)
        return NULL;
    size_t length = hp_family_length(name);
    for (uint32_t next = previous ? previous->same_hash : *bucket_of(table, name); next;) {
        const hp_symbol *symbol = &table->symbols.items[next - 1];
        if (strncmp(symbol->name, name, length) == 0 && hp_family_length(symbol->name) == length)
            return symbol;
        next = symbol->same_hash;
    }
    return NULL;
}

static hp_error *add(hp_symtab *table, hp_symbol symbol) {
    /* .symtab repeats the symbols of .dynsym, which were added first and have the versions. */
    for (const hp_symbol *twin = NULL; !symbol.is_local && !symbol.is_exported &&
                                       (twin = hp_symtab_family(table, symbol.name, twin));)
        if (twin->address == symbol.address && strcmp(twin->name, symbol.name) == 0)
            return NULL;
    uint32_t *bucket = bucket_of(table, symbol.name);
    symbol.same_hash = *bucket;
    HP_PUSH(table->arena, &table->symbols, symbol);
    *bucket = (uint32_t)table->symbols.count;
    return NULL;
}

/* `file` is the last STT_FILE before it. False for an entry that defines nothing by a name. */
static bool make_symbol(const Elf64_Sym *raw, const char *name, const char *file,
                        hp_symbol *symbol) {
    uint8_t type = ELF64_ST_TYPE(raw->st_info);
    bool is_local = ELF64_ST_BIND(raw->st_info) == STB_LOCAL;
    *symbol = (hp_symbol){
        .address = raw->st_value,
        .size = raw->st_size,
        .name = name,
        .file = is_local && ELF64_ST_VISIBILITY(raw->st_other) == STV_DEFAULT ? file : NULL,
        .type = type,
        .is_local = is_local,
        .is_weak = ELF64_ST_BIND(raw->st_info) == STB_WEAK,
    };
    /* A name with an @ is .symtab's spelling of a versioned symbol that .dynsym has too. */
    return *name && raw->st_shndx != SHN_UNDEF && raw->st_shndx != SHN_ABS && type != STT_FILE &&
           type != STT_SECTION && !strchr(name, '@') && !hp_is_mapping_symbol(name);
}

static hp_error *read_dynamic_symbols(const hp_image *image, hp_symtab *table) {
    hp_strings version_names = {0};
    Elf64_Sym raw;
    HP_TRY(read_version_names(image, &version_names));
    for (size_t i = 0; HP_TABLE_ENTRY(&image->tables.dynsym, i, &raw); i++) {
        const char *name = hp_table_string(&image->tables.dynsym, raw.st_name);
        Elf64_Versym version = 0;
        hp_symbol symbol;
        if (!name)
            return hp_refuse("a dynamic symbol's name lies outside its string table");
        if (!make_symbol(&raw, name, NULL, &symbol))
            continue;
        symbol.is_exported = !symbol.is_local;
        if (HP_TABLE_ENTRY(&image->tables.versym, i, &version) &&
            (version & VERSION_INDEX) < version_names.count) {
            symbol.version = version_names.items[version & VERSION_INDEX];
            symbol.is_old_version = version & VERSION_HIDDEN;
        }
        HP_TRY(add(table, symbol));
    }
    return NULL;
}

static hp_error *read_full_table(const hp_elf_table *from, hp_symtab *table) {
    const char *file = NULL;
    Elf64_Sym raw;
    for (size_t i = 0; HP_TABLE_ENTRY(from, i, &raw); i++) {
        const char *name = hp_table_string(from, raw.st_name);
        hp_symbol symbol;
        if (!name)
            return hp_refuse("a symbol's name lies outside its string table");
        /* A copy, so that two files of one name have different pointers. */
        if (ELF64_ST_TYPE(raw.st_info) == STT_FILE)
            file = *name ? hp_format(table->arena, "%s", basename(name)) : NULL;
        if (make_symbol(&raw, name, file, &symbol))
            HP_TRY(add(table, symbol));
    }
    return NULL;
}

hp_error *hp_symtab_read(const hp_image *image, const hp_image *debug, hp_symtab *table) {
    const hp_elf_table *full = &(debug && debug->has_symtab ? debug : image)->tables.symtab;
    size_t count = (image->tables.dynsym.size + full->size) / sizeof(Elf64_Sym) + 1;
    hp_symtab read = {.arena = image->arena, .symbols.capacity = count, .bucket_count = count};
    *table = (hp_symtab){.arena = image->arena};
    HP_NEW(image->arena, read.buckets, count);
    HP_NEW(image->arena, read.symbols.items, count);
    HP_TRY(read_dynamic_symbols(image, &read));
    HP_TRY(read_full_table(full, &read));
    *table = read;
    return NULL;
}

hp_error *hp_symtab_add_function(hp_symtab *table, const char *name, hp_range range) {
    if (!table->bucket_count)
        return hp_refuse("the symbols of the module that holds %s cannot be read", name);
    table->by_address.count = 0;
    for (const hp_symbol *known = NULL; (known = hp_symtab_family(table, name, known));)
        if (known->address == range.start && !known->size)
            table->symbols.items[known - table->symbols.items].size = hp_size(range);
    return add(table, (hp_symbol){range.start, hp_size(range), name, .type = STT_FUNC});
}

const char *hp_symbol_suffix(const hp_symbol *symbol) {
    return symbol->name + hp_family_length(symbol->name);
}

bool hp_symbol_is_renamed(const hp_symbol *symbol) {
    static const char *const marks[] = {".lto_priv.", ".llvm."};
    const char *suffix = hp_symbol_suffix(symbol);
    for (size_t i = 0; i < HP_COUNT(marks); i++)
        if (strncmp(suffix, marks[i], strlen(marks[i])) == 0)
            return !strchr(suffix + strlen(marks[i]), '.');
    return false;
}

bool hp_symbol_is_code(const hp_symbol *symbol) {
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

/* Higher for the name that a person would use for an address. */
static uint64_t prominence(const hp_symbol *symbol) {
    return (uint64_t)(symbol->size > 0) << 35 | (uint64_t)!symbol->is_local << 34 |
           (uint64_t)!symbol->is_old_version << 33 | (uint64_t)(symbol->name[0] != '_') << 32 |
           (uint32_t)~strlen(symbol->name);
}

static int compare_entries(const void *left, const void *right) {
    const hp_symbol_entry *a = left;
    const hp_symbol_entry *b = right;
    int order = hp_compare(prominence(a->symbol), prominence(b->symbol));
    return order ? order : strcmp(b->symbol->name, a->symbol->name);
}

/* A radix sort by address, which takes a fraction of qsort's time. The names of each address are
 * then sorted by prominence. */
static hp_error *sort_entries(hp_symbol_entry *entries, size_t count) {
    HP_SCRATCH(scratch);
    hp_symbol_entry *spare = NULL;
    uint64_t varying = 0;
    HP_NEW(&scratch, spare, count);
    for (size_t i = 0; i < count; i++)
        varying |= entries[i].address ^ entries[0].address;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(entries[i].address >> shift) + 1]++;
        for (size_t i = 1; i < HP_COUNT(starts); i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(entries[i].address >> shift)]++] = entries[i];
        memcpy(entries, spare, count * sizeof *entries);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].address == entries[first].address)
            end++;
        hp_sort(entries + first, end - first, sizeof *entries, compare_entries);
    }
    return NULL;
}

static hp_error *index_addresses(hp_symtab *table) {
    if (table->by_address.count)
        return NULL;
    HP_EACH (symbol, &table->symbols)
        if (symbol->type != STT_TLS)
            HP_PUSH(table->arena, &table->by_address,
                    (hp_symbol_entry){symbol->address, symbol, 0});
    hp_error *error = sort_entries(table->by_address.items, table->by_address.count);
    uint64_t reach = 0;
    HP_EACH (entry, &table->by_address)
        entry->reach = reach = hp_max(reach, hp_span(entry->address, entry->symbol->size).end);
    table->arena->exhausted = table->arena->exhausted || error;
    return error;
}

const hp_symbol_entry *hp_symtab_within(hp_symtab *table, hp_range range, size_t *count) {
    *count = 0;
    if (!hp_succeeded(index_addresses(table)) || !table->by_address.count || !hp_size(range))
        return NULL;
    size_t first = range.start ? HP_RANK(&table->by_address, range.start - 1) : 0;
    *count = HP_RANK(&table->by_address, range.end - 1) - first;
    return table->by_address.items + first;
}

const hp_symbol *hp_symtab_covering(hp_symtab *table, uint64_t address) {
    size_t count = 0;
    const hp_symbol_entry *entries = hp_symtab_within(table, (hp_range){0, address + 1}, &count);
    for (size_t i = count; i > 0 && entries[i - 1].reach > address; i--) {
        const hp_symbol *symbol = entries[i - 1].symbol;
        if (hp_contains(hp_span(symbol->address, symbol->size), address))
            return symbol;
    }
    return count && entries[count - 1].address == address ? entries[count - 1].symbol : NULL;
}

const char *hp_demangle(hp_arena *arena, const char *name, hp_name_detail detail) {
    if (strncmp(name, "_Z", 2) != 0 && strncmp(name, "_R", 2) != 0)
        return NULL;
    char *plain = cplus_demangle(
        name, DMGL_AUTO | (detail == HP_WITH_PARAMETERS ? DMGL_PARAMS | DMGL_ANSI : 0));
    return plain && hp_succeeded(hp_defer(arena, free, plain)) ? plain : NULL;
}

static hp_error *add_import(const hp_image *image, const Elf64_Rela *raw, hp_imports *imports) {
    hp_import import = {.slot = raw->r_offset,
                        .kind = hp_dynamic_kind_of((uint32_t)ELF64_R_TYPE(raw->r_info)),
                        .name = "",
                        .is_defined_here = true,
                        .value = (uint64_t)raw->r_addend};
    size_t index = ELF64_R_SYM(raw->r_info);
    Elf64_Sym symbol;
    if (import.kind == HP_DYNAMIC_OTHER)
        return NULL;
    if (index) {
        if (!HP_TABLE_ENTRY(&image->tables.dynsym, index, &symbol) ||
            !(import.name = hp_table_string(&image->tables.dynsym, symbol.st_name)))
            return hp_refuse("a dynamic relocation refers to a symbol that does not exist");
        import.is_defined_here = symbol.st_shndx != SHN_UNDEF;
        import.value += symbol.st_value;
    }
    HP_PUSH(image->arena, imports, import);
    return NULL;
}

hp_error *hp_imports_read(const hp_image *image, hp_imports *imports) {
    hp_imports read = {0};
    Elf64_Rela raw;
    HP_EACH (table, &image->tables.relocations)
        for (size_t i = 0; HP_TABLE_ENTRY(table, i, &raw); i++)
            HP_TRY(add_import(image, &raw, &read));
    HP_SORT(&read, hp_compare_starts);
    *imports = read;
    return NULL;
}
