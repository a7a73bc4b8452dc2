#include "elf/image.h"

#include "arch/arch.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>

static void end_elf(void *elf) {
    elf_end(elf);
}

static hp_error *read_dynamic(hp_image *image) {
    const hp_elf_table *table = &image->tables.dynamic;
    Elf64_Dyn entry;
    for (size_t i = 0; HP_TABLE_ENTRY(table, i, &entry) && entry.d_tag != DT_NULL; i++) {
        const char *text = hp_table_string(table, entry.d_un.d_val);
        if (entry.d_tag == DT_SONAME)
            image->soname = text;
        else if (entry.d_tag == DT_NEEDED && text)
            HP_PUSH(image->arena, &image->needed, text);
        else if (entry.d_tag == DT_FLAGS_1)
            image->never_unloads = entry.d_un.d_val & DF_1_NODELETE;
    }
    return NULL;
}

static const char *section_name(const hp_image *image, const GElf_Shdr *header) {
    size_t names = 0;
    const char *name = elf_getshdrstrndx(image->elf, &names) == 0
                           ? elf_strptr(image->elf, names, header->sh_name)
                           : NULL;
    return name ? name : "";
}

static bool find_section(const hp_image *image, const char *name, GElf_Shdr *header) {
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, header);)
        if (strcmp(section_name(image, header), name) == 0)
            return true;
    return false;
}

static void read_build_id(hp_image *image) {
    const void *id = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(image->elf, &id);
    image->build_id = size > 0 ? hp_hex(image->arena, id, (size_t)size, "") : "";
    HP_EACH (segment, &image->segments) {
        if (size <= 0 || segment->p_type != PT_NOTE ||
            hp_span(segment->p_offset, segment->p_filesz).end > image->size)
            continue;
        const uint8_t *notes = image->bytes + segment->p_offset;
        const uint8_t *found = memmem(notes, segment->p_filesz, id, (size_t)size);
        if (found)
            image->build_id_at =
                hp_span(segment->p_vaddr + (uint64_t)(found - notes), (size_t)size);
    }
}

static void note_contents(hp_image *image) {
    GElf_Shdr header;
    size_t size = 0;
    const uint8_t *comment = hp_image_section_bytes(image, ".comment", &size);
    image->has_clang_code = comment && memmem(comment, size, "clang", strlen("clang"));
    image->has_go_code = find_section(image, ".go.buildinfo", &header);
    image->has_dwarf = hp_image_section_bytes(image, ".debug_info", &size) != NULL;
    image->has_symtab = image->tables.symtab.bytes != NULL;
}

static hp_error *adopt(hp_arena *arena, Elf *elf, hp_image **result) {
    if (!elf)
        return hp_refuse("%s", elf_errmsg(-1));
    HP_TRY(hp_defer(arena, end_elf, elf));
    GElf_Ehdr header;
    size_t count = 0;
    if (!gelf_getehdr(elf, &header) || elf_getphdrnum(elf, &count) != 0)
        return hp_refuse("it is not an ELF file");
    if (gelf_getclass(elf) != ELFCLASS64 || header.e_machine != HP_MACHINE)
        return hp_refuse("it is not " HP_MACHINE_NAME " code, but %s",
                         header.e_machine == HP_MACHINE ? "its 32-bit form"
                                                        : hp_machine_name(header.e_machine));

    hp_image *image = NULL;
    HP_NEW(arena, image, 1);
    image->arena = arena;
    image->elf = elf;
    image->bytes = (const uint8_t *)elf_rawfile(elf, &image->size);
    if (!image->bytes)
        return hp_refuse("%s", elf_errmsg(-1));
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(elf, (int)i, &segment))
            return hp_refuse("its program headers cannot be read: %s", elf_errmsg(-1));
        HP_PUSH(arena, &image->segments, segment);
    }
    HP_TRY(hp_find_tables(image));
    HP_TRY(read_dynamic(image));
    read_build_id(image);
    note_contents(image);
    *result = image;
    return NULL;
}

hp_error *hp_image_open(hp_arena *arena, int fd, hp_image **image) {
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf)
        elf_cntl(elf, ELF_C_FDDONE);
    return adopt(arena, elf, image);
}

hp_error *hp_image_from_memory(hp_arena *arena, void *bytes, size_t size, hp_image **image) {
    elf_version(EV_CURRENT);
    return adopt(arena, elf_memory(bytes, size), image);
}

uint64_t hp_image_entry(const hp_image *image) {
    GElf_Ehdr header;
    return gelf_getehdr(image->elf, &header) ? header.e_entry : 0;
}

const Elf64_Phdr *hp_image_segment(const hp_image *image, uint32_t type) {
    HP_EACH (segment, &image->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const uint8_t *hp_image_bytes(const hp_image *image, uint64_t address, size_t *available) {
    HP_EACH (segment, &image->segments) {
        if (segment->p_type != PT_LOAD ||
            !hp_contains(hp_span(segment->p_vaddr, segment->p_filesz), address) ||
            hp_span(segment->p_offset, segment->p_filesz).end > image->size)
            continue;
        *available = segment->p_filesz - (address - segment->p_vaddr);
        return image->bytes + segment->p_offset + (address - segment->p_vaddr);
    }
    return NULL;
}

hp_range hp_image_section(const hp_image *image, const char *name) {
    GElf_Shdr header;
    return find_section(image, name, &header) ? hp_span(header.sh_addr, header.sh_size)
                                              : (hp_range){0};
}

const uint8_t *hp_image_section_bytes(const hp_image *image, const char *name, size_t *size) {
    GElf_Shdr header;
    if (!find_section(image, name, &header) || header.sh_type == SHT_NOBITS ||
        hp_span(header.sh_offset, header.sh_size).end > image->size)
        return NULL;
    *size = header.sh_size;
    return image->bytes + header.sh_offset;
}

hp_error *hp_image_code(const hp_image *image, hp_ranges *code) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_flags & SHF_EXECINSTR)
            HP_PUSH(image->arena, code, hp_span(header.sh_addr, header.sh_size));
    if (code->count)
        return NULL;
    HP_EACH (segment, &image->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            HP_PUSH(image->arena, code, hp_span(segment->p_vaddr, segment->p_filesz));
    return NULL;
}

uint64_t hp_image_extent(const hp_image *image) {
    GElf_Ehdr header;
    if (!gelf_getehdr(image->elf, &header))
        return image->size;
    uint64_t end = hp_span(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize).end;
    HP_EACH (segment, &image->segments)
        end = hp_max(end, hp_span(segment->p_offset, segment->p_filesz).end);
    return end;
}
