#include "elf/jit_object.h"

#include "elf/image.h"

#include <gelf.h>

static hp_error *read_table(hp_arena *arena, Elf *elf, Elf_Scn *table, size_t strings,
                            bool is_relocatable, hp_jit_symbols *symbols) {
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym raw;
    for (int i = 0; data && gelf_getsym(data, i, &raw); i++) {
        const char *name = elf_strptr(elf, strings, raw.st_name);
        int type = GELF_ST_TYPE(raw.st_info);
        GElf_Shdr section = {0};
        bool is_label = type == STT_NOTYPE && GELF_ST_BIND(raw.st_info) != STB_LOCAL;
        if (!name || !*name || raw.st_shndx == SHN_UNDEF ||
            (type != STT_FUNC && type != STT_OBJECT && !is_label))
            continue;
        if (raw.st_shndx < SHN_LORESERVE)
            gelf_getshdr(elf_getscn(elf, raw.st_shndx), &section);
        hp_range bounds = hp_span(section.sh_addr, section.sh_size);
        uint64_t start = raw.st_value + (is_relocatable ? section.sh_addr : 0);
        HP_PUSH(arena, symbols,
                (hp_jit_symbol){hp_span(start, raw.st_size), hp_format(arena, "%s", name), bounds,
                                type == STT_OBJECT});
    }
    return NULL;
}

/* A symbol without a size reaches to the next, or to the end of the function that it lies in. */
static void give_sizes(hp_jit_symbols *symbols) {
    hp_range enclosing = {0};
    HP_SORT(symbols, hp_compare_starts);
    HP_EACH (symbol, symbols) {
        size_t next = HP_RANK(symbols, symbol->range.start);
        if (hp_size(symbol->range))
            enclosing = hp_covers(enclosing, symbol->range) ? enclosing : symbol->range;
        else if (hp_contains(enclosing, symbol->range.start))
            symbol->range.end = enclosing.end;
        else
            symbol->range.end =
                hp_min(symbol->section.end,
                       next < symbols->count ? symbols->items[next].range.start : UINT64_MAX);
    }
}

hp_error *hp_jit_object_read(hp_arena *arena, void *bytes, size_t size, hp_jit_symbols *symbols) {
    HP_SCRATCH(scratch);
    hp_image *image = NULL;
    GElf_Ehdr file;
    GElf_Shdr header;
    HP_TRY(hp_image_from_memory(&scratch, bytes, size, &image));
    bool is_relocatable = gelf_getehdr(image->elf, &file) && file.e_type == ET_REL;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type == SHT_SYMTAB)
            HP_TRY(read_table(arena, image->elf, section, header.sh_link, is_relocatable, symbols));
    give_sizes(symbols);
    return NULL;
}
