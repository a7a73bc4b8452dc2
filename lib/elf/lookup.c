#include "elf/lookup.h"

#include "base/buffer.h"

#include <gelf.h>
#include <string.h>

typedef struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
} contents;

static contents contents_of(Elf_Scn *section) {
    GElf_Shdr header;
    const Elf_Data *data =
        section && gelf_getshdr(section, &header) ? elf_rawdata(section, NULL) : NULL;
    return data && data->d_buf ? (contents){data->d_buf, data->d_size, header.sh_addr}
                               : (contents){0};
}

/* The first section of this type, and the one that it links to. */
static contents find_section(const hp_image *image, uint32_t type, contents *linked) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);) {
        if (header.sh_type == type) {
            *linked = contents_of(elf_getscn(image->elf, header.sh_link));
            return contents_of(section);
        }
    }
    return *linked = (contents){0};
}

static uint64_t word_at(contents table, uint64_t index) {
    return index < table.size / 4 ? hp_load(table.bytes + 4 * index, 4) : 0;
}

/* The indexes of the dynamic symbols that share the name's bucket in the linker's hash table. */
static hp_range bucket_of(const hp_image *image, const char *name) {
    enum {
        BUCKET_COUNT,
        FIRST_HASHED,
        FILTER_SIZE,
        HEADER_WORDS = 4
    };
    contents symbols;
    contents table = find_section(image, SHT_GNU_HASH, &symbols);
    uint64_t count = word_at(table, BUCKET_COUNT);
    uint64_t buckets = HEADER_WORDS + 2 * word_at(table, FILTER_SIZE);
    if (count == 0)
        return (hp_range){0, UINT64_MAX};
    uint64_t chains = buckets + count - word_at(table, FIRST_HASHED);
    hp_range found = hp_span(word_at(table, buckets + elf_gnu_hash(name) % count), 0);
    while (found.start && found.end < symbols.size / sizeof(Elf64_Sym) &&
           !(word_at(table, chains + found.end++) & 1)) {
    }
    return found;
}

static bool find(const hp_image *image, uint32_t type, hp_range indexes, const char *name,
                 Elf64_Sym *found) {
    contents strings;
    contents symbols = find_section(image, type, &strings);
    size_t length = strlen(name);
    for (size_t i = indexes.start; i < hp_min(indexes.end, symbols.size / sizeof *found); i++) {
        memcpy(found, symbols.bytes + i * sizeof *found, sizeof *found);
        if (found->st_shndx == SHN_UNDEF || found->st_name + length >= strings.size)
            continue;
        const char *known = (const char *)strings.bytes + found->st_name;
        if (*known == *name && (!known[length] || (type == SHT_SYMTAB && known[length] == '.')) &&
            memcmp(known, name, length) == 0)
            return true;
    }
    return false;
}

bool hp_image_defines(const hp_image *image, const char *name) {
    Elf64_Sym found;
    return find(image, SHT_DYNSYM, bucket_of(image, name), name, &found) ||
           find(image, SHT_SYMTAB, (hp_range){0, UINT64_MAX}, name, &found);
}

uint64_t hp_image_exported_function(const hp_image *image, const char *name) {
    Elf64_Sym found;
    return find(image, SHT_DYNSYM, bucket_of(image, name), name, &found) &&
                   ELF64_ST_TYPE(found.st_info) == STT_FUNC
               ? found.st_value
               : 0;
}

hp_error *hp_image_export_slots(hp_arena *arena, const hp_image *image, const char *name,
                                hp_addresses *slots) {
    contents strings;
    contents symbols = find_section(image, SHT_DYNSYM, &strings);
    hp_range indexes = bucket_of(image, name);
    size_t size = strlen(name) + 1;
    Elf64_Sym symbol;
    for (size_t i = indexes.start; i < hp_min(indexes.end, symbols.size / sizeof symbol); i++) {
        memcpy(&symbol, symbols.bytes + i * sizeof symbol, sizeof symbol);
        if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
            symbol.st_name + size <= strings.size &&
            memcmp(strings.bytes + symbol.st_name, name, size) == 0)
            HP_PUSH(arena, slots,
                    symbols.address + i * sizeof symbol + offsetof(Elf64_Sym, st_value));
    }
    return NULL;
}
