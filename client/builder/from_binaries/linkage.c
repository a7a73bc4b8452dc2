/* Changes that only the dynamic linker could carry out. It goes on using the old file's tables. */
#include "client/builder/from_binaries/update.h"

#include <gelf.h>
#include <string.h>

typedef struct {
    const char *name, *version;
} versioned_import;

typedef HP_VECTOR(versioned_import) versioned_imports;

static Elf_Data *data_of(Elf *elf, uint32_t type, GElf_Shdr *header) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return elf_getdata(section, NULL);
    return NULL;
}

/* The offset of the name of the needed version with this number, or 0. */
static size_t find_version(Elf_Data *needs, GElf_Versym number) {
    GElf_Verneed library = {.vn_next = 1};
    for (size_t at = 0;
         library.vn_next && at < needs->d_size && gelf_getverneed(needs, (int)at, &library);
         at += library.vn_next) {
        GElf_Vernaux version = {.vna_next = 1};
        for (size_t one = at + library.vn_aux;
             version.vna_next && one < needs->d_size && gelf_getvernaux(needs, (int)one, &version);
             one += version.vna_next)
            if (version.vna_other == number)
                return version.vna_name;
    }
    return 0;
}

static hp_error *list_imports(hp_arena *arena, Elf *elf, versioned_imports *imports) {
    GElf_Shdr header = {0};
    GElf_Sym symbol;
    GElf_Versym number = 0;
    Elf_Data *needs = data_of(elf, SHT_GNU_verneed, &header);
    Elf_Data *numbers = data_of(elf, SHT_GNU_versym, &header);
    Elf_Data *symbols = data_of(elf, SHT_DYNSYM, &header);
    for (int i = 1;
         needs && gelf_getsym(symbols, i, &symbol) && gelf_getversym(numbers, i, &number); i++) {
        size_t version = find_version(needs, number);
        versioned_import one = {elf_strptr(elf, header.sh_link, symbol.st_name),
                                elf_strptr(elf, header.sh_link, version)};
        if (version && one.name && one.version)
            HP_PUSH(arena, imports, one);
    }
    HP_SORT(imports, hp_compare_texts);
    return NULL;
}

/* Another version that `old` has of the import, unless it has this very one too. */
static const char *former_version(const versioned_imports *old, size_t first,
                                  const versioned_import *new) {
    const char *other = NULL;
    for (size_t i = first; i < old->count && strcmp(old->items[i].name, new->name) == 0; i++) {
        other = old->items[i].version;
        if (strcmp(other, new->version) == 0)
            return NULL;
    }
    return other;
}

static hp_error *warn_of_versions(hp_diff *diff) {
    HP_SCRATCH(scratch);
    versioned_imports old = {0};
    versioned_imports new = {0};
    size_t first = 0;
    HP_TRY(list_imports(&scratch, diff->before->image->elf, &old));
    HP_TRY(list_imports(&scratch, diff->after->image->elf, &new));
    HP_EACH (import, &new) {
        while (first < old.count && strcmp(old.items[first].name, import->name) < 0)
            first++;
        const char *former = former_version(&old, first, import);
        if (former)
            HP_PUSH(
                diff->arena, &diff->summary->warnings,
                hp_format(
                    diff->arena,
                    "the import %s goes from version %s to %s, and the process keeps the old one",
                    import->name, former, import->version));
    }
    return NULL;
}

static bool is_exported(const hp_rebuild *file, const char *name) {
    const hp_symbol *symbol = hp_rebuild_find(file, NULL, name);
    return symbol && symbol->is_exported;
}

/* A weak export is an inline function or a template, of which each user has its own copy. */
static hp_error *warn_of_exports(hp_update *update) {
    hp_diff *diff = &update->diff;
    const char *first = NULL;
    size_t count = 0;
    HP_EACH (atom, &diff->new_atoms) {
        size_t group = hp_piece_of(*atom)->group;
        if (group && update->groups.items[group - 1].refusals)
            continue;
        HP_EACH (symbol, &(*atom)->symbols) {
            const char *name = (*symbol)->name;
            if ((*symbol)->is_global && !(*symbol)->is_weak &&
                !((*atom)->section->header.sh_flags & SHF_GROUP) &&
                is_exported(diff->after, name) && !is_exported(diff->before, name) &&
                !hp_is_among(&diff->exports, name) && !count++)
                first = name;
        }
    }
    if (count)
        HP_PUSH(diff->arena, &diff->summary->warnings,
                hp_format(diff->arena,
                          "the update exports %s%s, which dlsym will not find; a module that is "
                          "loaded later and calls a new export ends the process",
                          first,
                          count > 1 ? hp_format(diff->arena, " and %zu more", count - 1) : ""));
    return NULL;
}

hp_error *hp_warn_of_linkage(hp_update *update) {
    HP_TRY(warn_of_versions(&update->diff));
    return warn_of_exports(update);
}
