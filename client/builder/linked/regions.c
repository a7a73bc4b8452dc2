/* The sections of a linked file, and the words in them that the dynamic linker fills. */
#include "client/builder/linked/linked.h"

#include <gelf.h>
#include <inttypes.h>
#include <string.h>

#ifndef SHT_RELR
#define SHT_RELR 19
#endif

enum {
    WORD = sizeof(uint64_t)
};

static void classify(hp_region *region) {
    const char *name = region->name;
    if (region->flags & SHF_EXECINSTR)
        region->kind =
            has_prefix(name, ".plt") || has_prefix(name, ".iplt") ? HP_REGION_PLT : HP_REGION_CODE;
    else if (has_prefix(name, ".got"))
        region->kind = HP_REGION_GOT;
    else if ((region->type != SHT_PROGBITS && region->type != SHT_NOBITS) ||
             region->flags & SHF_TLS ||
             is_word_of(name, ".eh_frame .eh_frame_hdr .gcc_except_table .interp .sframe"))
        region->kind = HP_REGION_LOADER;
    else if (region->flags & SHF_WRITE && !has_prefix(name, ".data.rel.ro"))
        region->kind = HP_REGION_VARIABLES;
    else
        region->kind = region->type == SHT_NOBITS ? HP_REGION_LOADER : HP_REGION_CONSTANTS;
}

static hp_error *add_region(hp_linked *linked, const GElf_Shdr *header, const char *name) {
    hp_region region = {hp_span(header->sh_addr, header->sh_size), name, header->sh_type,
                        .flags = header->sh_flags};
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(linked->file->image, header->sh_addr, &available);
    classify(&region);
    if (linked->regions.count &&
        region.range.start < linked->regions.items[linked->regions.count - 1].range.end)
        return hp_refuse("its section %s overlaps another, or is out of order", name);
    if (region.type != SHT_NOBITS || region.flags & SHF_EXECINSTR) {
        if (!bytes || available < header->sh_size)
            return hp_refuse("its section %s is not in the file", name);
        HP_NEW(linked->arena, region.bytes, HP_RUN_ALIGNMENT + header->sh_size);
        region.bytes = memcpy(region.bytes + HP_RUN_ALIGNMENT, bytes, header->sh_size);
    }
    HP_PUSH(linked->arena, &linked->regions, region);
    return NULL;
}

const hp_region *hp_region_at(const hp_linked *linked, uint64_t address) {
    size_t rank = HP_RANK(&linked->regions, address);
    const hp_region *region = rank ? &linked->regions.items[rank - 1] : NULL;
    return region && address < region->range.end ? region : NULL;
}

static uint8_t *word_at(const hp_linked *linked, uint64_t address) {
    const hp_region *region = hp_region_at(linked, address);
    return region && region->bytes && region->range.end - address >= WORD
               ? region->bytes + (address - region->range.start)
               : NULL;
}

static hp_error *add_slot(hp_linked *linked, hp_slot slot) {
    const hp_region *region = hp_region_at(linked, slot.address);
    uint8_t *word = word_at(linked, slot.address);
    if (!region || (!word && slot.kind != HP_DYNAMIC_COPY))
        return hp_refuse("a relocation at 0x%" PRIx64 " lies outside its sections", slot.address);
    if (region->flags & SHF_EXECINSTR)
        return hp_refuse("the dynamic linker rewrites its code, which is not position-independent");
    if (slot.kind != HP_DYNAMIC_COPY)
        memset(word, 0, WORD);
    HP_PUSH(linked->arena, &linked->slots, slot);
    return NULL;
}

static hp_error *add_packed_slot(hp_linked *linked, uint64_t address) {
    const uint8_t *word = word_at(linked, address);
    return add_slot(linked, (hp_slot){address, .addend = word ? hp_load(word, WORD) : 0});
}

/* An even word is an address. An odd one has a bit for each of the 63 words that follow. */
static hp_error *read_packed(hp_linked *linked, const hp_region *table) {
    uint64_t next = 0;
    for (uint64_t at = 0; at + WORD <= hp_size(table->range); at += WORD) {
        uint64_t entry = hp_load(table->bytes + at, WORD);
        if (!(entry & 1)) {
            HP_TRY(add_packed_slot(linked, entry));
            next = entry + WORD;
            continue;
        }
        for (unsigned bit = 1; bit < 64; bit++, next += WORD)
            if (entry >> bit & 1)
                HP_TRY(add_packed_slot(linked, next));
    }
    return NULL;
}

static hp_error *read_relocations(hp_linked *linked, const hp_elf_table *table) {
    size_t symbols = linked->file->image->tables.dynsym.size / sizeof(Elf64_Sym);
    Elf64_Rela raw;
    for (size_t i = 0; HP_TABLE_ENTRY(table, i, &raw); i++) {
        uint32_t type = (uint32_t)ELF64_R_TYPE(raw.r_info);
        const hp_relocation_type *known = hp_relocation_lookup(type);
        hp_slot slot = {raw.r_offset, hp_dynamic_kind_of(type), (uint32_t)ELF64_R_SYM(raw.r_info),
                        (uint64_t)raw.r_addend};
        /* An offset in a block of thread-local storage follows the slot for its module. */
        if (known && (known->use == HP_USES_NOTHING || known->use == HP_USES_TLS_BLOCK_OFFSET))
            continue;
        if (slot.kind == HP_DYNAMIC_OTHER && type != hp_pointer_relocation() &&
            !hp_is_relative_relocation(type))
            return hp_refuse("it has a dynamic relocation of the unknown type %u", type);
        if (slot.symbol && slot.symbol >= symbols)
            return hp_refuse("a dynamic relocation refers to a symbol that does not exist");
        HP_TRY(add_slot(linked, slot));
    }
    return NULL;
}

hp_error *hp_read_regions(hp_linked *linked) {
    const hp_image *image = linked->file->image;
    GElf_Shdr header;
    size_t names = 0;
    elf_getshdrstrndx(image->elf, &names);
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(image->elf, names, header.sh_name);
        /* .tbss takes no addresses. */
        if (name && header.sh_flags & SHF_ALLOC && header.sh_size &&
            !(header.sh_flags & SHF_TLS && header.sh_type == SHT_NOBITS))
            HP_TRY(add_region(linked, &header, name));
    }
    if (!linked->regions.count)
        return hp_refuse("its section headers have been stripped");
    HP_EACH (table, &image->tables.relocations)
        HP_TRY(read_relocations(linked, table));
    HP_EACH (region, &linked->regions)
        if (region->type == SHT_RELR)
            HP_TRY(read_packed(linked, region));
    HP_SORT(&linked->slots, hp_compare_starts);
    HP_NEW(linked->arena, linked->dynamic, image->tables.dynsym.size / sizeof(Elf64_Sym) + 1);
    return NULL;
}

const hp_slot *hp_slots_within(const hp_linked *linked, hp_range range, size_t *count) {
    size_t first = range.start ? HP_RANK(&linked->slots, range.start - 1) : 0;
    *count = hp_size(range) ? HP_RANK(&linked->slots, range.end - 1) - first : 0;
    return *count ? linked->slots.items + first : NULL;
}
