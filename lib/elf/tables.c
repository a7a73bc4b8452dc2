#include "elf/image.h"

#include <gelf.h>
#include <string.h>

static hp_error *cut_short(const char *table) {
    return hp_refuse("its %s cannot be read whole: the file is truncated or damaged", table);
}

static hp_error *attach_strings(hp_elf_table *table, const hp_elf_table *strings) {
    if (!strings->size || strings->bytes[strings->size - 1] != 0)
        return cut_short("string table");
    table->strings = (const char *)strings->bytes;
    table->strings_size = strings->size;
    return NULL;
}

static hp_error *read_section(Elf_Scn *section, hp_elf_table *table) {
    GElf_Shdr header;
    bool is_readable = section && gelf_getshdr(section, &header) &&
                       (!(header.sh_flags & SHF_COMPRESSED) || elf_compress(section, 0, 0) > 0);
    const Elf_Data *data = is_readable ? elf_getdata(section, NULL) : NULL;
    if (!data || (data->d_size && !data->d_buf))
        return cut_short("table of symbols or relocations");
    *table = (hp_elf_table){data->d_buf, data->d_size, .address = header.sh_addr};
    return NULL;
}

static hp_error *read_with_strings(hp_image *image, Elf_Scn *section, const GElf_Shdr *header,
                                   hp_elf_table *table) {
    hp_elf_table strings = {0};
    HP_TRY(read_section(section, table));
    HP_TRY(read_section(elf_getscn(image->elf, header->sh_link), &strings));
    return attach_strings(table, &strings);
}

static hp_error *take_section(hp_image *image, Elf_Scn *section, const GElf_Shdr *header) {
    hp_elf_tables *tables = &image->tables;
    hp_elf_table relocations = {0};
    switch (header->sh_type) {
    case SHT_DYNAMIC:
        return read_with_strings(image, section, header, &tables->dynamic);
    case SHT_DYNSYM:
        return read_with_strings(image, section, header, &tables->dynsym);
    case SHT_SYMTAB:
        return read_with_strings(image, section, header, &tables->symtab);
    case SHT_GNU_verdef:
        return read_with_strings(image, section, header, &tables->verdef);
    case SHT_GNU_HASH:
        return read_section(section, &tables->gnu_hash);
    case SHT_GNU_versym:
        return read_section(section, &tables->versym);
    case SHT_RELA:
        if (!(header->sh_flags & SHF_ALLOC))
            return NULL;
        HP_TRY(read_section(section, &relocations));
        HP_PUSH(image->arena, &tables->relocations, relocations);
        return NULL;
    default:
        return NULL;
    }
}

static uint64_t word_at(const hp_elf_table *table, uint64_t index) {
    uint32_t word = 0;
    return HP_TABLE_ENTRY(table, index, &word) ? word : 0;
}

/* The parts of a GNU hash table, as indexes of 32-bit words. `chains` plus a symbol's index is that
 * symbol's word, whose lowest bit ends a bucket. */
typedef struct {
    uint64_t bucket_count, first_hashed, buckets, chains;
} hash_layout;

static hash_layout layout_of(const hp_elf_table *hash) {
    const uint64_t header_words = 4;
    hash_layout layout = {word_at(hash, 0), word_at(hash, 1),
                          .buckets = header_words + 2 * word_at(hash, 2)};
    layout.chains = layout.buckets + layout.bucket_count - layout.first_hashed;
    return layout;
}

static uint64_t end_of_bucket(const hp_elf_table *hash, hash_layout layout, uint64_t index) {
    uint32_t word = 0;
    while (index && !(word & 1) && HP_TABLE_ENTRY(hash, layout.chains + index, &word))
        index++;
    return index;
}

hp_range hp_hash_bucket(const hp_elf_tables *tables, const char *name) {
    const hp_elf_table *hash = &tables->gnu_hash;
    hash_layout layout = layout_of(hash);
    if (layout.bucket_count == 0)
        return (hp_range){0, UINT64_MAX};
    uint64_t first = word_at(hash, layout.buckets + elf_gnu_hash(name) % layout.bucket_count);
    return (hp_range){first, end_of_bucket(hash, layout, first)};
}

hp_range hp_unhashed_symbols(const hp_elf_tables *tables) {
    const hp_elf_table *hash = &tables->gnu_hash;
    hash_layout layout = layout_of(hash);
    /* In an empty table, GNU ld gives 1 as the first hashed symbol, however many there are. */
    for (uint64_t i = 0; i < hp_min(layout.bucket_count, hash->size / sizeof(uint32_t)); i++)
        if (word_at(hash, layout.buckets + i))
            return (hp_range){0, layout.first_hashed};
    return (hp_range){0, UINT64_MAX};
}

static uint64_t dynamic_value(const hp_image *image, int64_t tag) {
    Elf64_Dyn entry;
    for (size_t i = 0; HP_TABLE_ENTRY(&image->tables.dynamic, i, &entry) && entry.d_tag; i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

/* From the tag's address to the end of its segment. */
static hp_elf_table table_of_tag(const hp_image *image, int64_t tag) {
    hp_elf_table table = {.address = dynamic_value(image, tag)};
    table.bytes = table.address ? hp_image_bytes(image, table.address, &table.size) : NULL;
    return table;
}

static hp_error *sized_table_of_tag(const hp_image *image, int64_t tag, uint64_t size,
                                    hp_elf_table *table) {
    *table = table_of_tag(image, tag);
    if (table->address && table->size < size)
        return cut_short("dynamic section's tables");
    table->size = table->bytes ? size : 0;
    return NULL;
}

/* Only the hash tables tell how many dynamic symbols there are. */
static uint64_t count_dynamic_symbols(const hp_image *image) {
    const hp_elf_table *hash = &image->tables.gnu_hash;
    hp_elf_table old_hash = table_of_tag(image, DT_HASH);
    if (old_hash.bytes)
        return word_at(&old_hash, 1);
    hash_layout layout = layout_of(hash);
    uint64_t last = 0;
    for (uint64_t i = 0; i < hp_min(layout.bucket_count, hash->size); i++)
        last = hp_max(last, word_at(hash, layout.buckets + i));
    return hp_max(end_of_bucket(hash, layout, last), layout.first_hashed);
}

static hp_error *find_relocations_by_tags(hp_image *image) {
    hp_elf_table data = {0};
    hp_elf_table calls = {0};
    HP_TRY(sized_table_of_tag(image, DT_RELA, dynamic_value(image, DT_RELASZ), &data));
    HP_TRY(sized_table_of_tag(image, DT_JMPREL, dynamic_value(image, DT_PLTRELSZ), &calls));
    HP_PUSH(image->arena, &image->tables.relocations, data);
    /* Some linkers count the PLT's relocations in DT_RELASZ too. */
    if (!hp_contains(hp_span(data.address, data.size), calls.address))
        HP_PUSH(image->arena, &image->tables.relocations, calls);
    return NULL;
}

static hp_error *find_tables_by_tags(hp_image *image, const Elf64_Phdr *segment) {
    hp_elf_tables *tables = &image->tables;
    hp_elf_table strings = {0};
    if (hp_span(segment->p_offset, segment->p_filesz).end > image->size)
        return cut_short("dynamic section");
    tables->dynamic = (hp_elf_table){image->bytes + segment->p_offset, segment->p_filesz,
                                     .address = segment->p_vaddr};
    tables->gnu_hash = table_of_tag(image, DT_GNU_HASH);
    tables->verdef = table_of_tag(image, DT_VERDEF);
    tables->versym = table_of_tag(image, DT_VERSYM);
    HP_TRY(sized_table_of_tag(image, DT_STRTAB, dynamic_value(image, DT_STRSZ), &strings));
    HP_TRY(sized_table_of_tag(image, DT_SYMTAB, count_dynamic_symbols(image) * sizeof(Elf64_Sym),
                              &tables->dynsym));
    HP_TRY(attach_strings(&tables->dynamic, &strings));
    HP_TRY(attach_strings(&tables->dynsym, &strings));
    HP_TRY(attach_strings(&tables->verdef, &strings));
    return find_relocations_by_tags(image);
}

hp_error *hp_find_tables(hp_image *image) {
    const Elf64_Phdr *dynamic = hp_image_segment(image, PT_DYNAMIC);
    if (dynamic && !elf_nextscn(image->elf, NULL))
        return find_tables_by_tags(image, dynamic);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            return cut_short("section headers");
        HP_TRY(take_section(image, section, &header));
    }
    return NULL;
}
