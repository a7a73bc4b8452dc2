#include "elf/symbol_file.h"

#include "arch/arch.h"

#include <libelf.h>
#include <string.h>

enum {
    TEXT_SECTION = 1,
    STRINGS_SECTION = 4
};

static uint32_t add_string(hp_buffer *strings, const char *text) {
    return (uint32_t)hp_put(strings, text, strlen(text) + 1);
}

static bool add_section(Elf *elf, Elf64_Shdr header, const void *bytes, size_t size) {
    Elf_Scn *section = elf_newscn(elf);
    Elf64_Shdr *stored = elf64_getshdr(section);
    Elf_Data *data = elf_newdata(section);
    if (!stored || !data)
        return false;
    *stored = header;
    *data = (Elf_Data){.d_buf = (void *)bytes,
                       .d_size = size,
                       .d_version = EV_CURRENT,
                       .d_type = header.sh_type == SHT_SYMTAB ? ELF_T_SYM : ELF_T_BYTE,
                       .d_align = header.sh_type == SHT_SYMTAB ? sizeof(uint64_t) : 1};
    return true;
}

hp_error *hp_write_symbol_file(int fd, const uint8_t *bytes, hp_range code, hp_range frames,
                               const hp_labels *functions) {
    HP_SCRATCH(scratch);
    hp_buffer strings = {.arena = &scratch};
    HP_VECTOR(Elf64_Sym) symbols = {0};
    HP_PUSH(&scratch, &symbols, (Elf64_Sym){.st_name = add_string(&strings, "")});
    HP_EACH (function, functions)
        HP_PUSH(&scratch, &symbols,
                (Elf64_Sym){add_string(&strings, function->name),
                            ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, TEXT_SECTION,
                            function->range.start, hp_size(function->range)});
    Elf64_Shdr text = {add_string(&strings, ".text"), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR,
                       .sh_addr = code.start};
    Elf64_Shdr tables = {add_string(&strings, ".eh_frame"), SHT_PROGBITS, SHF_ALLOC,
                         .sh_addr = frames.start};
    Elf64_Shdr symtab = {add_string(&strings, ".symtab"), SHT_SYMTAB, .sh_link = STRINGS_SECTION,
                         .sh_info = 1};
    Elf64_Shdr strtab = {add_string(&strings, ".strtab"), .sh_type = SHT_STRTAB};
    HP_TRY(hp_arena_check(&scratch));

    Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
    Elf64_Ehdr *header = elf64_newehdr(elf);
    if (header)
        *header = (Elf64_Ehdr){.e_ident = {[EI_DATA] = ELFDATA2LSB},
                               .e_type = ET_DYN,
                               .e_machine = HP_MACHINE,
                               .e_version = EV_CURRENT,
                               .e_shstrndx = STRINGS_SECTION};
    bool is_written =
        header && add_section(elf, text, bytes, frames.start - code.start) &&
        add_section(elf, tables, bytes + (frames.start - code.start), hp_size(frames)) &&
        add_section(elf, symtab, symbols.items, symbols.count * sizeof *symbols.items) &&
        add_section(elf, strtab, strings.bytes, strings.size) && elf_update(elf, ELF_C_WRITE) > 0;
    elf_end(elf);
    return is_written ? NULL
                      : hp_fail(HOTPATCH_FAILED, "cannot write a symbol file: %s", elf_errmsg(-1));
}
