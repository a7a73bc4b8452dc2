#include "elf/symtab.h"

#include <gelf.h>
#include <libiberty/demangle.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    VERSION_INDEX = 0x7fff,
    VERSION_HIDDEN = 0x8000
};

typedef struct {
    Elf *elf;
    Elf_Data *data;
    size_t strings;
    size_t count;
} elf_table;

static elf_table table_at(Elf *elf, Elf_Scn *section) {
    GElf_Shdr header;
    Elf_Data *data = section && gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return (elf_table){0};
    return (elf_table){elf, data, header.sh_link,
                       hp_min(data->d_size / sizeof(Elf64_Sym), INT_MAX)};
}

static elf_table find_table(const hp_image *image, uint32_t type) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type == type)
            return table_at(image->elf, section);
    return (elf_table){0};
}

static hp_error *read_version_names(const hp_image *image, hp_strings *names) {
    elf_table table = find_table(image, SHT_GNU_verdef);
    GElf_Verdef definition;
    GElf_Verdaux first;
    for (uint64_t at = 0; table.data && at < INT_MAX / 2; at += definition.vd_next) {
        if (!gelf_getverdef(table.data, (int)at, &definition) || definition.vd_aux > INT_MAX / 2 ||
            !gelf_getverdaux(table.data, (int)(at + definition.vd_aux), &first))
            break;
        while (names->count <= definition.vd_ndx)
            HP_PUSH(image->arena, names, NULL);
        if (!(definition.vd_flags & VER_FLG_BASE))
            names->items[definition.vd_ndx] = elf_strptr(table.elf, table.strings, first.vda_name);
        if (definition.vd_next == 0)
            break;
    }
    return NULL;
}

/* Go and Rust have dots in ordinary names, so only the compilers' own words count. */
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
    /* The full table repeats the dynamic one, which was read first and knows the versions. */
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

static hp_error *read_symbols(hp_symtab *table, elf_table from, bool exported, Elf_Data *versions,
                              const hp_strings *version_names) {
    const char *file = NULL;
    GElf_Sym raw;
    for (int i = 0; (size_t)i < from.count && gelf_getsym(from.data, i, &raw); i++) {
        const char *name = elf_strptr(from.elf, from.strings, raw.st_name);
        uint8_t type = GELF_ST_TYPE(raw.st_info);
        if (type == STT_FILE)
            file = name && *name ? basename(name) : NULL;
        /* A name with an @ is the full table's spelling of a versioned export. */
        if (!name || !*name || raw.st_shndx == SHN_UNDEF || raw.st_shndx == SHN_ABS ||
            type == STT_FILE || type == STT_SECTION || strchr(name, '@'))
            continue;
        bool local = GELF_ST_BIND(raw.st_info) == STB_LOCAL;
        hp_symbol symbol = {
            .address = raw.st_value,
            .size = raw.st_size,
            .name = name,
            .file = local && GELF_ST_VISIBILITY(raw.st_other) == STV_DEFAULT ? file : NULL,
            .type = type,
            .is_local = local,
            .is_weak = GELF_ST_BIND(raw.st_info) == STB_WEAK,
            .is_exported = exported && !local,
        };
        GElf_Versym version = 0;
        if (versions && gelf_getversym(versions, i, &version) &&
            (version & VERSION_INDEX) < version_names->count) {
            symbol.version = version_names->items[version & VERSION_INDEX];
            symbol.is_old_version = version & VERSION_HIDDEN;
        }
        HP_TRY(add(table, symbol));
    }
    return NULL;
}

hp_error *hp_symtab_read(const hp_image *image, const hp_image *debug, hp_symtab *table) {
    elf_table dynamic = find_table(image, SHT_DYNSYM);
    elf_table full = find_table(debug && debug->has_symtab ? debug : image, SHT_SYMTAB);
    hp_strings version_names = {0};
    HP_TRY(read_version_names(image, &version_names));
    *table = (hp_symtab){.arena = image->arena};
    HP_NEW(image->arena, table->buckets, dynamic.count + full.count + 1);
    table->bucket_count = table->symbols.capacity = dynamic.count + full.count + 1;
    HP_NEW(image->arena, table->symbols.items, table->symbols.capacity);
    HP_TRY(
        read_symbols(table, dynamic, true, find_table(image, SHT_GNU_versym).data, &version_names));
    return read_symbols(table, full, false, NULL, &version_names);
}

hp_error *hp_symtab_add_function(hp_symtab *table, const char *name, hp_range range) {
    if (!table->bucket_count)
        return hp_out_of_memory();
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

/* By address, a byte at a time, which takes a fraction of qsort's time; then each address's names.
 */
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
            HP_PUSH(table->arena, &table->by_address, (hp_symbol_entry){symbol->address, symbol});
    hp_error *error = sort_entries(table->by_address.items, table->by_address.count);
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
    const size_t labels_to_pass = 64;
    size_t count = 0;
    const hp_symbol_entry *entries = hp_symtab_within(table, (hp_range){0, address + 1}, &count);
    for (size_t i = count; i > 0 && count - i < labels_to_pass; i--) {
        const hp_symbol *symbol = entries[i - 1].symbol;
        if (hp_contains(hp_span(symbol->address, symbol->size), address))
            return symbol;
    }
    return count && entries[count - 1].address == address ? entries[count - 1].symbol : NULL;
}

const char *hp_demangle(hp_arena *arena, const char *name, bool with_parameters) {
    if (strncmp(name, "_Z", 2) != 0 && strncmp(name, "_R", 2) != 0)
        return NULL;
    char *plain = cplus_demangle(name, DMGL_AUTO | (with_parameters ? DMGL_PARAMS | DMGL_ANSI : 0));
    return plain && hp_succeeded(hp_defer(arena, free, plain)) ? plain : NULL;
}

static hp_error *read_imports(const hp_image *image, Elf_Data *data, elf_table symbols,
                              hp_imports *imports) {
    GElf_Rela raw;
    for (int i = 0; data && gelf_getrela(data, i, &raw); i++) {
        hp_import import = {.slot = raw.r_offset,
                            .kind = hp_dynamic_kind_of((uint32_t)GELF_R_TYPE(raw.r_info)),
                            .name = "",
                            .is_defined_here = true,
                            .value = (uint64_t)raw.r_addend};
        size_t index = GELF_R_SYM(raw.r_info);
        GElf_Sym symbol;
        if (import.kind == HP_DYNAMIC_OTHER)
            continue;
        if (index && index < symbols.count && gelf_getsym(symbols.data, (int)index, &symbol)) {
            const char *name = elf_strptr(image->elf, symbols.strings, symbol.st_name);
            import.name = name ? name : "";
            import.is_defined_here = symbol.st_shndx != SHN_UNDEF;
            import.value += symbol.st_value;
        }
        HP_PUSH(image->arena, imports, import);
    }
    return NULL;
}

hp_error *hp_imports_read(const hp_image *image, hp_imports *imports) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type == SHT_RELA && (header.sh_flags & SHF_ALLOC))
            HP_TRY(read_imports(image, elf_getdata(section, NULL),
                                table_at(image->elf, elf_getscn(image->elf, header.sh_link)),
                                imports));
    HP_SORT(imports, hp_compare_starts);
    return NULL;
}
