/* Reads a compiler's object. */
#include "client/builder/objects/unit.h"

#include "elf/symtab.h"

#include <gelf.h>
#include <string.h>

static void end_elf(void *elf) {
    elf_end(elf);
}

static hp_error *unreadable(void) {
    return hp_refuse("the compiler's output is not an " HP_MACHINE_NAME " ELF object");
}

static hp_error *open_object(hp_arena *arena, void *bytes, size_t size, Elf **elf) {
    GElf_Ehdr header;
    elf_version(EV_CURRENT);
    *elf = elf_memory(bytes, size);
    HP_TRY(hp_defer(arena, end_elf, *elf));
    bool fits = gelf_getehdr(*elf, &header) && gelf_getclass(*elf) == ELFCLASS64 &&
                header.e_type == ET_REL && header.e_machine == HP_MACHINE;
    return fits ? NULL : unreadable();
}

static Elf_Scn *find_section(Elf *elf, uint32_t type, GElf_Shdr *header) {
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, header))
        if (header->sh_type == type)
            return section;
    return NULL;
}

static hp_error *read_sections(hp_arena *arena, Elf *elf, const uint8_t *bytes, size_t size,
                               hp_unit *unit) {
    size_t count = 0;
    size_t names = 0;
    if (elf_getshdrnum(elf, &count) != 0 || elf_getshdrstrndx(elf, &names) != 0)
        return unreadable();
    for (size_t i = 0; i < count; i++) {
        hp_unit_section section = {0};
        const Elf64_Shdr *header = gelf_getshdr(elf_getscn(elf, i), &section.header);
        section.name = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (!section.name)
            return unreadable();
        if (i > 0 && header->sh_type != SHT_NOBITS) {
            if (hp_span(header->sh_offset, header->sh_size).end > size)
                return unreadable();
            section.bytes = bytes + header->sh_offset;
            if (strcmp(section.name, ".comment") == 0)
                unit->is_from_clang = memmem(section.bytes, header->sh_size, "clang", 5) != NULL;
        }
        HP_PUSH(arena, &unit->sections, section);
    }
    return NULL;
}

/* Treats a common symbol as a weak variable with a section of its own. */
static hp_error *give_section(hp_arena *arena, hp_unit *unit, hp_unit_symbol *symbol) {
    Elf64_Shdr header = {.sh_type = SHT_NOBITS,
                         .sh_flags = SHF_ALLOC | SHF_WRITE,
                         .sh_size = symbol->size,
                         .sh_addralign = symbol->value};
    symbol->section = (uint32_t)unit->sections.count;
    symbol->value = 0;
    symbol->is_weak = true;
    HP_PUSH(arena, &unit->sections, (hp_unit_section){".bss", .header = header});
    return NULL;
}

static hp_error *read_symbols(hp_arena *arena, Elf *elf, hp_unit *unit) {
    GElf_Shdr header = {0};
    Elf_Data *indices = elf_getdata(find_section(elf, SHT_SYMTAB_SHNDX, &header), NULL);
    Elf_Data *data = elf_getdata(find_section(elf, SHT_SYMTAB, &header), NULL);
    GElf_Sym raw;
    Elf32_Word extended = 0;
    for (int i = 0; gelf_getsymshndx(data, indices, i, &raw, &extended); i++) {
        int binding = GELF_ST_BIND(raw.st_info);
        hp_unit_symbol symbol = {
            .name = elf_strptr(elf, header.sh_link, raw.st_name),
            .section = raw.st_shndx < SHN_LORESERVE ? raw.st_shndx : 0,
            .value = raw.st_value,
            .size = raw.st_size,
            .type = GELF_ST_TYPE(raw.st_info),
            .is_global = binding != STB_LOCAL,
            .is_weak = binding == STB_WEAK || binding == STB_GNU_UNIQUE,
        };
        if (raw.st_shndx == SHN_XINDEX)
            symbol.section = extended;
        if (!symbol.name || symbol.section >= unit->sections.count)
            return unreadable();
        if (raw.st_shndx == SHN_COMMON)
            HP_TRY(give_section(arena, unit, &symbol));
        HP_PUSH(arena, &unit->symbols, symbol);
    }
    return NULL;
}

/* LLVM's compact relocations, under its own number and the one proposed for the ELF standard. */
enum {
    SECTION_TYPE_CREL = 20,
    SECTION_TYPE_LLVM_CREL = 0x40000014
};

static bool holds_relocations(const Elf64_Shdr *header) {
    return header->sh_type == SHT_RELA || header->sh_type == SHT_REL ||
           header->sh_type == SECTION_TYPE_CREL || header->sh_type == SECTION_TYPE_LLVM_CREL;
}

static hp_error *read_edges(hp_arena *arena, Elf *elf, size_t index, hp_unit *unit) {
    const Elf64_Shdr *header = &unit->sections.items[index].header;
    if (!holds_relocations(header) || header->sh_info >= unit->sections.count)
        return NULL;
    hp_unit_section *section = &unit->sections.items[header->sh_info];
    if (!(section->header.sh_flags & SHF_ALLOC))
        return NULL;
    if (header->sh_type != SHT_RELA) {
        unit->unread_relocations = unit->sections.items[index].name;
        return NULL;
    }
    Elf_Data *data = elf_getdata(elf_getscn(elf, index), NULL);
    GElf_Rela raw;
    if (!data)
        return unreadable();
    for (int i = 0; gelf_getrela(data, i, &raw); i++) {
        if (GELF_R_SYM(raw.r_info) >= unit->symbols.count || !section->bytes ||
            raw.r_offset >= section->header.sh_size)
            return unreadable();
        HP_PUSH(arena, &section->edges,
                (hp_edge){raw.r_offset, (uint32_t)GELF_R_TYPE(raw.r_info),
                          &unit->symbols.items[GELF_R_SYM(raw.r_info)], .addend = raw.r_addend});
    }
    HP_SORT(&section->edges, hp_compare_starts);
    return NULL;
}

hp_error *hp_unit_read(hp_arena *arena, void *bytes, size_t size, hp_unit *unit) {
    Elf *elf = NULL;
    HP_TRY(open_object(arena, bytes, size, &elf));
    HP_TRY(read_sections(arena, elf, bytes, size, unit));
    HP_TRY(read_symbols(arena, elf, unit));
    for (size_t i = 0; i < unit->sections.count; i++)
        HP_TRY(read_edges(arena, elf, i, unit));
    return NULL;
}

hp_error *hp_list_members(hp_arena *arena, const hp_buffer *file, hp_archive_members *members) {
    elf_version(EV_CURRENT);
    Elf *archive = elf_memory((char *)file->bytes, file->size);
    HP_TRY(hp_defer(arena, end_elf, archive));
    if (elf_kind(archive) != ELF_K_AR) {
        HP_PUSH(arena, members, (hp_archive_member){NULL, file->bytes, file->size});
        return NULL;
    }
    Elf_Cmd command = ELF_C_READ_MMAP;
    for (Elf *member = NULL; (member = elf_begin(-1, command, archive));) {
        const Elf_Arhdr *header = elf_getarhdr(member);
        const char *name = hp_format(arena, "%s", header ? header->ar_name : "");
        hp_range range =
            hp_span((uint64_t)elf_getbase(member), header ? (uint64_t)header->ar_size : 0);
        command = elf_next(member);
        elf_end(member);
        if (range.end <= file->size)
            HP_PUSH(arena, members,
                    (hp_archive_member){name, file->bytes + range.start, hp_size(range)});
    }
    return NULL;
}

static bool are_same_symbols(const hp_unit_symbol *a, const hp_unit_symbol *b) {
    return a->type == b->type && a->section == b->section && a->value == b->value &&
           a->size == b->size && a->is_global == b->is_global && a->is_weak == b->is_weak &&
           (a->type == STT_FILE || strcmp(a->name, b->name) == 0);
}

static bool are_same_sections(const hp_unit_section *a, const hp_unit_section *b) {
    bool same = a->header.sh_flags == b->header.sh_flags &&
                a->header.sh_size == b->header.sh_size && !a->bytes == !b->bytes &&
                a->edges.count == b->edges.count &&
                (!a->bytes || memcmp(a->bytes, b->bytes, a->header.sh_size) == 0);
    for (size_t i = 0; same && i < a->edges.count; i++) {
        const hp_edge *one = &a->edges.items[i];
        const hp_edge *other = &b->edges.items[i];
        same = one->offset == other->offset && one->type == other->type &&
               one->addend == other->addend && are_same_symbols(one->symbol, other->symbol);
    }
    return same;
}

bool hp_units_are_alike(const hp_unit *a, const hp_unit *b) {
    bool same = !a->unread_relocations && !b->unread_relocations &&
                a->sections.count == b->sections.count && a->symbols.count == b->symbols.count;
    for (size_t i = 0; same && i < a->symbols.count; i++)
        same = are_same_symbols(&a->symbols.items[i], &b->symbols.items[i]);
    for (size_t i = 0; same && i < a->sections.count; i++)
        if ((a->sections.items[i].header.sh_flags | b->sections.items[i].header.sh_flags) &
            SHF_ALLOC)
            same = are_same_sections(&a->sections.items[i], &b->sections.items[i]);
    return same;
}

hp_error *hp_unit_mark(hp_buffer *object, const char *mark) {
    HP_SCRATCH(scratch);
    hp_buffer copy = {.arena = &scratch};
    Elf *elf = NULL;
    GElf_Ehdr file;
    GElf_Shdr table = {0};
    GElf_Shdr strings;
    GElf_Sym symbol;
    hp_put(&copy, object->bytes, object->size);
    HP_TRY(open_object(&scratch, copy.bytes, copy.size, &elf));
    Elf_Data *symbols = elf_getdata(find_section(elf, SHT_SYMTAB, &table), NULL);
    if (!gelf_getehdr(elf, &file) || !gelf_getshdr(elf_getscn(elf, table.sh_link), &strings) ||
        hp_span(strings.sh_offset, strings.sh_size).end > copy.size)
        return unreadable();
    /* The strings move to the end of the file, where they can grow. */
    for (size_t i = 0; gelf_getsym(symbols, (int)i, &symbol); i++) {
        symbol.st_name = (uint32_t)strings.sh_size;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            hp_put_at(object, table.sh_offset + i * sizeof symbol, &symbol, sizeof symbol);
    }
    strings.sh_offset = hp_put(object, copy.bytes + strings.sh_offset, strings.sh_size);
    hp_put(object, mark, strlen(mark) + 1);
    strings.sh_size = hp_here(object) - strings.sh_offset;
    hp_put_at(object, file.e_shoff + table.sh_link * sizeof strings, &strings, sizeof strings);
    return hp_arena_check(object->arena);
}

bool hp_atom_instruction(hp_decoder *decoder, const hp_atom *code, uint64_t offset,
                         hp_instruction *instruction) {
    for (uint64_t at = code->range.start;
         hp_decode(decoder, code->section->bytes + at, code->range.end - at, at, instruction);
         at += instruction->size)
        if (hp_next_address(instruction) > offset)
            return true;
    return false;
}

bool hp_atom_is_writable(const hp_atom *atom) {
    return atom->section->header.sh_flags & SHF_WRITE &&
           !has_prefix(atom->section->name, ".data.rel.ro");
}

bool hp_is_harmless_table(const char *section) {
    return is_word_of(section, "__patchable_function_entries __mcount_loc .sframe .stack_sizes "
                               "xray_instr_map xray_fn_idx") ||
           has_prefix(section, "__rseq_") || has_prefix(section, ".gcc_except_table");
}

bool hp_is_table_section(const char *name) {
    static const char *const ordinary[] = {".data", ".bss",   ".rodata", ".tdata",
                                           ".tbss", ".ldata", ".lbss",   ".lrodata"};
    for (size_t i = 0; i < HP_COUNT(ordinary); i++)
        if (has_prefix(name, ordinary[i]))
            return false;
    return true;
}

bool hp_atom_is_in_table(const hp_atom *atom) {
    return atom->kind == HP_ATOM_DATA && hp_is_table_section(atom->section->name);
}

bool hp_atom_is_pointed_to(const hp_atom *function) {
    HP_EACH (user, &function->unit->atoms)
        HP_EACH (edge, &(*user)->edges)
            if (edge->atom == function && edge->is_pointer)
                return true;
    return false;
}

uint64_t hp_atom_alignment(const hp_atom *atom) {
    uint64_t bits = hp_max(atom->section->header.sh_addralign, 1) | atom->range.start;
    return bits & -bits;
}

const char *hp_atom_label(hp_arena *arena, const hp_atom *atom) {
    const char *suffix = strstr(atom->name, HP_NEW_NAME_SUFFIX);
    const char *plain = hp_demangle(
        arena,
        suffix ? hp_format(arena, "%.*s", (int)(suffix - atom->name), atom->name) : atom->name,
        true);
    if (plain)
        return plain;
    if (atom->static_local && !has_suffix(atom->static_local->name, " in "))
        return atom->static_local->name;
    return *atom->name ? atom->name : atom->section->name;
}
