#include "client/builder/output/writer.h"

#include "arch/arch.h"

#include <string.h>

typedef HP_VECTOR(Elf64_Shdr) section_headers;

hp_error *hp_write_section(hp_writer *writer, hp_new_section section, uint32_t *number) {
    /* Each section may need a second one for its relocations. */
    if (writer->sections.count >= SHN_LORESERVE / 2 - 4)
        return hp_refuse("the patch would have more than %zu sections", writer->sections.count);
    section.contents.arena = writer->arena;
    HP_PUSH(writer->arena, &writer->sections, section);
    *number = (uint32_t)writer->sections.count;
    return NULL;
}

hp_error *hp_write_symbol(hp_writer *writer, hp_new_symbol symbol, uint32_t *number) {
    HP_PUSH(writer->arena, &writer->symbols, symbol);
    *number = (uint32_t)writer->symbols.count;
    return NULL;
}

hp_error *hp_write_relocation(hp_writer *writer, uint32_t section, uint64_t offset, uint32_t type,
                              uint32_t symbol, int64_t addend) {
    HP_PUSH(writer->arena, &writer->sections.items[section - 1].relocations,
            (Elf64_Rela){offset, ELF64_R_INFO(symbol, type), addend});
    return NULL;
}

hp_buffer *hp_written(hp_writer *writer, uint32_t section) {
    return &writer->sections.items[section - 1].contents;
}

static uint32_t put_string(hp_buffer *strings, const char *text) {
    return (uint32_t)hp_put(strings, text, strlen(text) + 1);
}

/* Writes the local or the global symbols; ELF wants the local ones first. `positions` gets the
 * index of each. */
static void put_symbols(const hp_writer *writer, int scope, hp_buffer *table, hp_buffer *strings,
                        uint64_t *positions) {
    bool defined = scope == STB_LOCAL;
    for (size_t i = 0; i < writer->symbols.count; i++) {
        const hp_new_symbol *symbol = &writer->symbols.items[i];
        int binding = symbol->is_weak ? STB_WEAK : STB_GLOBAL;
        if ((symbol->section != 0) != defined)
            continue;
        Elf64_Sym stored = {put_string(strings, symbol->name),
                            (uint8_t)ELF64_ST_INFO(defined ? STB_LOCAL : binding, symbol->type),
                            STV_DEFAULT,
                            (Elf64_Section)symbol->section,
                            symbol->value,
                            symbol->size};
        positions[i + 1] = hp_put(table, &stored, sizeof stored) / sizeof stored;
    }
}

static hp_error *put_section(hp_buffer *file, section_headers *headers, Elf64_Shdr header,
                             const void *bytes, size_t size) {
    hp_pad_to(file, sizeof(uint64_t));
    header.sh_offset = hp_put(file, bytes, header.sh_type == SHT_NOBITS ? 0 : size);
    header.sh_size = size;
    HP_PUSH(file->arena, headers, header);
    return NULL;
}

static hp_error *put_relocations(const hp_writer *writer, const uint64_t *positions,
                                 hp_buffer *strings, hp_buffer *file, section_headers *headers) {
    for (uint32_t i = 0; i < writer->sections.count; i++) {
        const hp_new_section *section = &writer->sections.items[i];
        if (!section->relocations.count)
            continue;
        HP_EACH (one, &section->relocations)
            one->r_info =
                ELF64_R_INFO(positions[ELF64_R_SYM(one->r_info)], ELF64_R_TYPE(one->r_info));
        Elf64_Shdr header = {put_string(strings, hp_format(file->arena, ".rela%s", section->name)),
                             SHT_RELA,
                             SHF_INFO_LINK,
                             .sh_link = (uint32_t)writer->sections.count + 1,
                             .sh_info = i + 1,
                             .sh_addralign = sizeof(uint64_t),
                             .sh_entsize = sizeof(Elf64_Rela)};
        HP_TRY(put_section(file, headers, header, section->relocations.items,
                           section->relocations.count * sizeof(Elf64_Rela)));
    }
    return NULL;
}

hp_error *hp_finish_object(hp_writer *writer, hp_buffer *file) {
    hp_arena *arena = writer->arena;
    hp_buffer strings = {.arena = arena};
    hp_buffer symbols = {.arena = arena};
    section_headers headers = {0};
    uint64_t *positions = NULL;
    HP_NEW(arena, positions, writer->symbols.count + 1);
    HP_PUSH(arena, &headers, (Elf64_Shdr){.sh_name = put_string(&strings, "")});
    *file = (hp_buffer){.arena = arena};
    hp_put(file, NULL, sizeof(Elf64_Ehdr));
    HP_EACH (section, &writer->sections) {
        Elf64_Shdr header = {put_string(&strings, section->name), section->type, section->flags,
                             .sh_addralign = section->alignment};
        HP_TRY(
            put_section(file, &headers, header, section->contents.bytes, section->contents.size));
    }

    size_t symtab = headers.count;
    hp_put(&symbols, NULL, sizeof(Elf64_Sym));
    put_symbols(writer, STB_LOCAL, &symbols, &strings, positions);
    Elf64_Shdr table = {put_string(&strings, ".symtab"), SHT_SYMTAB,
                        .sh_info = (uint32_t)(symbols.size / sizeof(Elf64_Sym)),
                        .sh_addralign = sizeof(uint64_t), .sh_entsize = sizeof(Elf64_Sym)};
    put_symbols(writer, STB_GLOBAL, &symbols, &strings, positions);
    HP_TRY(put_section(file, &headers, table, symbols.bytes, symbols.size));
    HP_TRY(put_relocations(writer, positions, &strings, file, &headers));
    Elf64_Shdr names = {put_string(&strings, ".strtab"), SHT_STRTAB, .sh_addralign = 1};
    headers.items[symtab].sh_link = (uint32_t)headers.count;
    HP_TRY(put_section(file, &headers, names, strings.bytes, strings.size));

    hp_pad_to(file, sizeof(uint64_t));
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = HP_MACHINE,
        .e_version = EV_CURRENT,
        .e_shoff = hp_put(file, headers.items, headers.count * sizeof *headers.items),
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = (uint16_t)headers.count,
        .e_shstrndx = (uint16_t)(headers.count - 1),
    };
    hp_put_at(file, 0, &header, sizeof header);
    return hp_arena_check(arena);
}
