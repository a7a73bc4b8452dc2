#include "elf/provenance.h"

#include "elf/die.h"
#include "elf/symtab.h"

#include <gelf.h>
#include <string.h>

hp_error *hp_image_compilers(const hp_image *image, hp_strings *compilers) {
    GElf_Shdr header;
    size_t names = 0;
    elf_getshdrstrndx(image->elf, &names);
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(image->elf, names, header.sh_name);
        hp_range range = hp_span(header.sh_offset, header.sh_size);
        if (!name || strcmp(name, ".comment") != 0 || range.end > image->size)
            continue;
        for (uint64_t at = range.start; at < range.end; at++) {
            const char *text = (const char *)image->bytes + at;
            size_t length = strnlen(text, range.end - at);
            if (length)
                HP_PUSH(image->arena, compilers,
                        hp_format(image->arena, "%.*s", (int)length, text));
            at += length;
        }
    }
    return NULL;
}

hp_error *hp_image_flags(const hp_image *image, hp_strings *flags) {
    Dwarf *dwarf = hp_image_dwarf(image);
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &top, NULL) == 0) {
        const char *at = hp_die_string(&top, DW_AT_producer);
        while (at && (at = strstr(at, " -"))) {
            at++;
            if (at[1] != 'g')
                HP_PUSH(image->arena, flags,
                        hp_format(image->arena, "%.*s", (int)strcspn(at, " "), at));
        }
    }
    return NULL;
}

hp_error *hp_image_traits(const hp_image *image, hp_strings *traits) {
    const Elf64_Phdr *first = hp_image_segment(image, PT_LOAD);
    hp_imports imports = {0};
    HP_TRY(hp_imports_read(image, &imports));
    HP_PUSH(image->arena, traits, first && first->p_vaddr ? "-no-pie" : "-pie or -shared");
    if (!hp_image_segment(image, PT_DYNAMIC))
        HP_PUSH(image->arena, traits, "-static");
    HP_EACH (import, &imports) {
        size_t length = strlen(import->name);
        if (strcmp(import->name, "__stack_chk_fail") == 0)
            HP_PUSH(image->arena, traits, "-fstack-protector");
        else if (length > 4 && strcmp(import->name + length - 4, "_chk") == 0)
            HP_PUSH(image->arena, traits, "-D_FORTIFY_SOURCE");
    }
    return NULL;
}
