#include "elf/object.h"

#include "arch/toolchains.h"
#include "elf/machine.h"

#include <gelf.h>
#include <hotpatch/patch.h>
#include <string.h>

#define MAX_SECTION_SIZE (UINT64_C(256) << 20)

/* Forms of relocation that <elf.h> may not know. */
enum {
    SECTION_RELR = 19,
    SECTION_CREL = 0x40000014
};

static hp_error *damaged(const char *what) {
    return hp_refuse("the patch file is truncated or damaged: %s", what);
}

static hp_error *check_header(const uint8_t *bytes, size_t size) {
    Elf64_Ehdr header;
    if (size == 0)
        return hp_refuse("the patch file is empty");
    if (size >= 2 && memcmp(bytes, "BC", 2) == 0)
        return hp_refuse("the patch is LLVM bitcode, not an ELF object; compile it without -flto");
    if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return hp_refuse("the patch is not an ELF file; hotpatch-build makes one from C files or a "
                         "diff, and a compressed one must be unpacked");
    if (size < sizeof header)
        return damaged("its header is incomplete");
    memcpy(&header, bytes, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        !hp_toolchain_of(header.e_machine))
        return hp_refuse("the patch is for another architecture (%s), not for " HP_MACHINE_NAME,
                         header.e_ident[EI_DATA] == ELFDATA2MSB ? "a big-endian one"
                         : header.e_machine == HP_MACHINE       ? "its 32-bit form"
                                                          : hp_machine_name(header.e_machine));
    if (header.e_type != ET_REL)
        return hp_refuse("the patch is a linked program or library, not a relocatable object; "
                         "compile it with -c");
    if (hp_span(header.e_shoff, hp_max(header.e_shnum, 1) * sizeof(Elf64_Shdr)).end > size)
        return damaged("its section headers lie beyond its end");
    return NULL;
}

static hp_section_role role_of(const GElf_Shdr *header, const char *name) {
    if (!(header->sh_flags & SHF_ALLOC) || header->sh_type == SHT_NOTE ||
        strcmp(name, HOTPATCH_SECTION) == 0)
        return HP_NOT_LOADED;
    if (header->sh_flags & SHF_EXECINSTR)
        return HP_TEXT;
    if (strcmp(name, ".eh_frame") == 0)
        return HP_FRAMES;
    bool read_only_once_linked =
        strncmp(name, ".data.rel.ro", 12) == 0 || header->sh_type == SHT_INIT_ARRAY;
    return header->sh_flags & SHF_WRITE && !read_only_once_linked ? HP_DATA : HP_CONSTANTS;
}

static hp_error *read_section(hp_arena *arena, const hp_object *object, const GElf_Shdr *header,
                              const char *name, hp_section *section) {
    *section = (hp_section){
        .name = name,
        .role = role_of(header, name),
        .holds_constructors = header->sh_type == SHT_INIT_ARRAY,
        .size = header->sh_size,
        .alignment = hp_max(header->sh_addralign, 1),
    };
    if (header->sh_type != SHT_NOBITS && header->sh_type != SHT_NULL) {
        if (hp_span(header->sh_offset, header->sh_size).end > object->file_size)
            return damaged("a section lies beyond its end");
        section->bytes = object->file + header->sh_offset;
    }
    if (section->role == HP_NOT_LOADED)
        return NULL;
    if (header->sh_flags & SHF_TLS)
        return hp_refuse("the patch defines thread-local data (%s), which running threads have no "
                         "room for; use a shadow field or a pthread key",
                         name);
    if (header->sh_type == SHT_FINI_ARRAY)
        return hp_refuse("the patch has a destructor function; use HOTPATCH_ON_UNLOAD");
    if (section->role == HP_TEXT && header->sh_flags & SHF_WRITE)
        return hp_refuse("the patch's section %s is both writable and executable", name);
    if (strncmp(name, ".ctors", 6) == 0 || strncmp(name, ".dtors", 6) == 0 ||
        header->sh_type == SHT_PREINIT_ARRAY)
        return hp_refuse("the functions in the patch's section %s would never run; use "
                         "HOTPATCH_ON_LOAD and HOTPATCH_ON_UNLOAD",
                         name);
    if (section->size > MAX_SECTION_SIZE)
        return hp_refuse("the patch's section %s is larger than 256 MiB, which is the limit; "
                         "allocate that memory in a load hook",
                         name);
    /* The machine that builds a patch may have larger pages than those that apply it. */
    if (section->alignment > HP_MIN_PAGE)
        return hp_refuse("the patch's section %s is aligned to more than a page of 4 KiB", name);
    if (section->alignment & (section->alignment - 1) || header->sh_flags & SHF_COMPRESSED ||
        (!section->bytes && section->role != HP_DATA))
        return damaged(hp_format(arena, "its section %s cannot be loaded", name));
    return NULL;
}

static hp_error *read_symbols(hp_arena *arena, Elf *elf, Elf_Scn *table, size_t strings,
                              hp_object *object) {
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym raw;
    for (int i = 0; data && gelf_getsym(data, i, &raw); i++) {
        int binding = GELF_ST_BIND(raw.st_info);
        hp_object_symbol symbol = {
            .name = elf_strptr(elf, strings, raw.st_name),
            .section = raw.st_shndx == SHN_ABS ? 0 : raw.st_shndx,
            .is_undefined = i > 0 && raw.st_shndx == SHN_UNDEF,
            .is_weak = binding == STB_WEAK || binding == STB_GNU_UNIQUE,
            .is_global = binding != STB_LOCAL,
            .type = GELF_ST_TYPE(raw.st_info),
            .value = raw.st_value,
            .size = raw.st_size,
        };
        if (!symbol.name)
            return damaged("a symbol has no name");
        if (strcmp(symbol.name, "__gnu_lto_slim") == 0)
            return hp_refuse("the patch holds no machine code; compile it without -flto");
        if (raw.st_shndx == SHN_COMMON)
            return hp_refuse("%s is a common symbol; compile with -fno-common, and declare the "
                             "target's variables extern",
                             symbol.name);
        if (raw.st_shndx == SHN_XINDEX)
            return hp_refuse("the patch has more than %u sections; compile it without "
                             "-ffunction-sections",
                             SHN_LORESERVE - 1);
        if (symbol.section >= hp_min(SHN_LORESERVE, object->sections.count) ||
            (symbol.section &&
             hp_span(symbol.value, symbol.size).end > object->sections.items[symbol.section].size))
            return damaged("a symbol lies outside its section");
        HP_PUSH(arena, &object->symbols, symbol);
    }
    return NULL;
}

static hp_error *read_relocations(hp_arena *arena, Elf_Scn *table, hp_section *section,
                                  hp_object *object) {
    if (section->role == HP_NOT_LOADED && strcmp(section->name, HOTPATCH_SECTION) != 0)
        return NULL;
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Rela raw;
    if (!data || !section->bytes)
        return damaged("its relocations cannot be read");
    for (int i = 0; gelf_getrela(data, i, &raw); i++) {
        /* A patch for another architecture is only described, so 0, which is "none", will do. */
        uint32_t type = hp_is_foreign(object) ? 0 : (uint32_t)GELF_R_TYPE(raw.r_info);
        hp_relocation relocation = {raw.r_offset, hp_relocation_lookup(type),
                                    (uint32_t)GELF_R_SYM(raw.r_info), raw.r_addend};
        if (!relocation.type)
            return hp_refuse("the patch uses relocation type %u in %s, which is not supported; "
                             "compile it with plain -fPIC",
                             type, section->name);
        if (relocation.symbol >= object->symbols.count ||
            hp_span(relocation.offset, relocation.type->size).end > section->size)
            return damaged("a relocation lies outside its section");
        hp_object_symbol *symbol = &object->symbols.items[relocation.symbol];
        if (symbol->section && object->sections.items[symbol->section].role == HP_NOT_LOADED)
            return damaged("a relocation refers to a section that is not loaded");
        symbol->is_used = true;
        HP_PUSH(arena, &section->relocations, relocation);
    }
    HP_SORT(&section->relocations, hp_compare_starts);
    return NULL;
}

static hp_pointer pointer_at(const hp_section *table, uint64_t offset) {
    size_t rank = HP_RANK(&table->relocations, offset);
    const hp_relocation *relocation = rank ? &table->relocations.items[rank - 1] : NULL;
    if (relocation && relocation->offset == offset)
        return (hp_pointer){relocation->symbol, relocation->addend};
    return (hp_pointer){0, hp_load_signed(table->bytes + offset, 8)};
}

static hp_error *string_at(const hp_object *object, hp_pointer pointer, const char **string) {
    if (!pointer.symbol && !pointer.addend)
        return NULL;
    const hp_object_symbol *symbol = pointer.symbol ? &object->symbols.items[pointer.symbol] : NULL;
    if (symbol && symbol->section) {
        const hp_section *section = &object->sections.items[symbol->section];
        uint64_t offset = symbol->value + (uint64_t)pointer.addend;
        if (section->bytes && offset < section->size &&
            memchr(section->bytes + offset, 0, section->size - offset)) {
            *string = (const char *)section->bytes + offset;
            return NULL;
        }
    }
    return hp_refuse("a place or name in the patch's table is not a string literal");
}

static hp_error *read_entries(hp_arena *arena, const hp_section *table, hp_object *object) {
    typedef struct hotpatch_entry stored;
    for (uint64_t at = 0; at < table->size; at += sizeof(stored)) {
        if (!table->bytes || table->size - at < sizeof(uint32_t))
            return damaged("its table of sites is incomplete");
        uint32_t format = (uint32_t)hp_load(table->bytes + at, sizeof format);
        if (format == 0)
            return hp_refuse("the patch's table is not constant: the HOTPATCH_ macros take string "
                             "literals, constants and addresses, and no sanitizer may pad them");
        if (format != HOTPATCH_FORMAT)
            return hp_refuse("the patch has format %u, and this release reads format %d", format,
                             HOTPATCH_FORMAT);
        if (table->size - at < sizeof(stored))
            return damaged("its table of sites is incomplete");
        if (object->entries.count == HOTPATCH_MAX_SITES)
            return hp_refuse("the patch has more than %u entries", HOTPATCH_MAX_SITES);
        hp_entry entry = {
            .operation = (uint32_t)hp_load(table->bytes + at + offsetof(stored, operation), 4),
            .pointer = pointer_at(table, at + offsetof(stored, pointer)),
            .second = pointer_at(table, at + offsetof(stored, second)),
            .number = hp_load_signed(table->bytes + at + offsetof(stored, number), 8),
        };
        HP_TRY(string_at(object, pointer_at(table, at + offsetof(stored, place)), &entry.place));
        HP_TRY(string_at(object, pointer_at(table, at + offsetof(stored, text)), &entry.text));
        HP_PUSH(arena, &object->entries, entry);
    }
    return NULL;
}

static void end_elf(void *elf) {
    elf_end(elf);
}

hp_error *hp_check_relocation_form(const Elf64_Shdr *header, const char *name, size_t symtab) {
    uint32_t type = header->sh_type;
    if (type == SECTION_CREL)
        return hp_refuse("the section %s holds CREL relocations, which are not supported; compile "
                         "without -Wa,--crel",
                         name);
    /* Whatever its type, a relocation section names the symbol table and the section to change. */
    bool applies_to_section = header->sh_info && type != SHT_GROUP &&
                              (header->sh_link == symtab || header->sh_flags & SHF_INFO_LINK);
    if (type == SHT_RELA || !(type == SHT_REL || type == SECTION_RELR || applies_to_section))
        return NULL;
    return hp_refuse("the section %s (type %#x) holds relocations in a form other than RELA, which "
                     "is the only one supported",
                     name, type);
}

static hp_error *read_sections(hp_arena *arena, Elf *elf, hp_object *object) {
    size_t count = 0;
    size_t names = 0;
    if (elf_getshdrnum(elf, &count) != 0 || elf_getshdrstrndx(elf, &names) != 0 || count == 0)
        return damaged("its sections cannot be read");
    GElf_Shdr *headers = NULL;
    HP_NEW(arena, headers, count);
    HP_NEW(arena, object->sections.items, count);
    object->sections.count = count;
    object->sections.items[0].name = "";
    for (size_t i = 1; i < count; i++) {
        const char *name = gelf_getshdr(elf_getscn(elf, i), &headers[i])
                               ? elf_strptr(elf, names, headers[i].sh_name)
                               : NULL;
        if (!name)
            return damaged("a section has no name");
        HP_TRY(read_section(arena, object, &headers[i], name, &object->sections.items[i]));
    }
    size_t symtab = 1;
    while (symtab < count && headers[symtab].sh_type != SHT_SYMTAB)
        symtab++;
    if (symtab < count)
        HP_TRY(read_symbols(arena, elf, elf_getscn(elf, symtab), headers[symtab].sh_link, object));
    if (object->symbols.count == 0)
        return hp_refuse("the patch has no symbol table; do not strip it");
    for (size_t i = 1; i < count; i++) {
        const GElf_Shdr *header = &headers[i];
        HP_TRY(hp_check_relocation_form(header, object->sections.items[i].name, symtab));
        if (header->sh_type != SHT_RELA)
            continue;
        if (header->sh_info >= count || header->sh_link != symtab)
            return damaged("its relocations cannot be read");
        HP_TRY(read_relocations(arena, elf_getscn(elf, i), &object->sections.items[header->sh_info],
                                object));
    }
    return NULL;
}

/* Of several symbols with one value, the table's first comes last, where a search ends. */
static int compare_symbol_starts(const void *left, const void *right) {
    const hp_symbol_start *a = left;
    const hp_symbol_start *b = right;
    return a->value != b->value ? hp_compare(a->value, b->value) : hp_compare(b->symbol, a->symbol);
}

static hp_error *index_symbols(hp_arena *arena, hp_object *object) {
    for (uint32_t i = 0; i < object->symbols.count; i++) {
        const hp_object_symbol *symbol = &object->symbols.items[i];
        if (symbol->type != STT_SECTION && symbol->size)
            HP_PUSH(arena, &object->sections.items[symbol->section].starts,
                    (hp_symbol_start){symbol->value, i});
    }
    HP_EACH (section, &object->sections)
        HP_SORT(&section->starts, compare_symbol_starts);
    return NULL;
}

hp_error *hp_object_read(hp_arena *arena, const void *bytes, size_t size, hp_object *object) {
    if (size > HOTPATCH_MAX_PATCH_SIZE)
        return hp_refuse("the patch is larger than %u MiB", HOTPATCH_MAX_PATCH_SIZE >> 20);
    HP_TRY(check_header(bytes, size));
    *object = (hp_object){.file_size = size};
    HP_NEW(arena, object->file, size);
    memcpy(object->file, bytes, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)object->file, size);
    if (!elf)
        return damaged(elf_errmsg(-1));
    HP_TRY(hp_defer(arena, end_elf, elf));
    HP_TRY(read_sections(arena, elf, object));
    HP_TRY(index_symbols(arena, object));
    HP_EACH (section, &object->sections)
        if (strcmp(section->name, HOTPATCH_SECTION) == 0)
            HP_TRY(read_entries(arena, section, object));
    return NULL;
}

const hp_object_symbol *hp_object_pointee(const hp_object *object, hp_pointer pointer) {
    const hp_object_symbol *base = &object->symbols.items[pointer.symbol];
    if (base->type != STT_SECTION)
        return pointer.symbol ? base : NULL;
    const hp_section *section = &object->sections.items[base->section];
    uint64_t value = base->value + (uint64_t)pointer.addend;
    size_t rank = HP_RANK(&section->starts, value);
    const hp_symbol_start *start = rank ? &section->starts.items[rank - 1] : NULL;
    return start && start->value == value ? &object->symbols.items[start->symbol] : NULL;
}
