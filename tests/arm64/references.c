/* Holds the references that the builder recovers from an arm64 file to the relocations that its
 * linker has kept with --emit-relocs. A function may be refused, but none may be got wrong.
 * Usage: references FILE */
#include "client/builder/linked/linked.h"
#include "client/builder/support/files.h"

#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_REFUSED_PER_THOUSAND = 10
};

typedef struct {
    hp_linked linked;
    hp_addresses relocated;
    size_t checked, wrong;
} check;

static void complain(check *self, const hp_piece *function, uint64_t field, const char *what) {
    printf("%s at 0x%" PRIx64 ": %s\n", function->atom.name, field, what);
    self->wrong++;
}

static bool is_refused(const hp_piece *function) {
    return function->scan.unfollowed || function->scan.undecodable;
}

static bool names_its_target(uint32_t type) {
    const hp_relocation_type *known = hp_relocation_lookup(type);
    return known && known->use == HP_USES_ADDRESS && known->encoding;
}

static void check_relocation(check *self, const GElf_Rela *raw, const GElf_Sym *symbol) {
    const hp_piece *function = hp_piece_at(&self->linked.named, raw->r_offset);
    uint32_t type = (uint32_t)GELF_R_TYPE(raw->r_info);
    bool is_slot = type == R_AARCH64_ADR_GOT_PAGE || type == R_AARCH64_LD64_GOT_LO12_NC ||
                   type == R_AARCH64_LD64_GOTPAGE_LO15;
    if (!function || is_refused(function) || !(is_slot || names_its_target(type)))
        return;
    size_t rank = HP_RANK(&function->scan.references, raw->r_offset);
    const hp_reference *found = rank ? &function->scan.references.items[rank - 1] : NULL;
    /* The addend of a section's symbol is not kept up for strings and constants that were merged.
     */
    bool is_comparable = !is_slot && GELF_ST_TYPE(symbol->st_info) != STT_SECTION;
    self->checked++;
    if (!found || found->field != raw->r_offset)
        complain(self, function, raw->r_offset, "a reference was missed");
    else if (is_comparable && found->role != HP_BEGINS && found->role != HP_FINDS_GOT &&
             found->target != symbol->st_value + (uint64_t)raw->r_addend)
        complain(self, function, raw->r_offset, "a reference has the wrong target");
}

static hp_error *check_relocations(check *self, Elf *elf) {
    GElf_Shdr header;
    GElf_Shdr code;
    GElf_Rela raw;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
            !gelf_getshdr(elf_getscn(elf, header.sh_info), &code) ||
            !(code.sh_flags & SHF_EXECINSTR))
            continue;
        Elf_Data *symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
        for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &raw) &&
                        gelf_getsym(symbols, (int)GELF_R_SYM(raw.r_info), &symbol);
             i++) {
            HP_PUSH(self->linked.arena, &self->relocated, raw.r_offset);
            check_relocation(self, &raw, &symbol);
        }
    }
    HP_SORT(&self->relocated, hp_compare_starts);
    return NULL;
}

static hp_error *check_file(hp_arena *arena, const char *path) {
    check self = {0};
    hp_rebuild file;
    hp_image *image = NULL;
    hp_decoder *decoder = NULL;
    size_t functions = 0;
    size_t refused = 0;
    HP_TRY(file_open_image(arena, path, &image));
    HP_TRY(hp_rebuild_read(image, &file));
    HP_TRY(hp_decoder_new(arena, &decoder));
    HP_TRY(hp_recover(arena, decoder, &file, image, &self.linked));
    HP_TRY(check_relocations(&self, image->elf));
    HP_EACH (one, &self.linked.named) {
        const hp_piece *function = one->piece;
        functions += function->atom.kind == HP_ATOM_CODE;
        refused += is_refused(function);
        if (function->obstacle && getenv("VERBOSE"))
            printf("%s at 0x%" PRIx64 ": %s\n", function->atom.name, one->address,
                   function->obstacle);
        HP_EACH (reference, &function->scan.references)
            if (reference->role != HP_WHOLE && !is_refused(function) &&
                HP_RANK(&self.relocated, reference->field) ==
                    HP_RANK(&self.relocated, reference->field - 1))
                complain(&self, function, reference->field, "a reference was made up");
    }
    printf("%s: %zu relocations, %zu wrong; %zu functions, %zu refused\n", path, self.checked,
           self.wrong, functions, refused);
    return self.checked && !self.wrong && refused * 1000 <= functions * MAX_REFUSED_PER_THOUSAND
               ? NULL
               : hp_refuse("the recovery has failed");
}

int main(int argc, char **argv) {
    HP_SCRATCH(arena);
    hp_error *error = argc == 2 ? check_file(&arena, argv[1]) : hp_refuse("give one file");
    if (error)
        fprintf(stderr, "%s\n", error->message);
    return hp_succeeded(error) ? EXIT_SUCCESS : EXIT_FAILURE;
}
