#include "elf/inlined.h"

#include "elf/die.h"

#include <string.h>

/* A function of the patch, at the address that libdwfl has given it. */
typedef struct {
    hp_range range;
    uint32_t symbol;
    bool is_described;
} function;

typedef struct {
    hp_arena *arena;
    hp_inlining *found;
    HP_VECTOR(function) functions; /* sorted */
    Dwarf_Addr bias;
} reader;

static hp_error *find_functions(hp_arena *scratch, Dwfl_Module *module, const hp_object *object,
                                reader *from) {
    for (uint32_t i = 0; i < object->symbols.count; i++) {
        const hp_object_symbol *symbol = &object->symbols.items[i];
        GElf_Sym raw;
        GElf_Addr address = 0;
        if (symbol->type == STT_FUNC && symbol->section && symbol->size &&
            dwfl_module_getsym_info(module, (int)i, &raw, &address, NULL, NULL, NULL))
            HP_PUSH(scratch, &from->functions,
                    (function){.range = hp_span(address, symbol->size), .symbol = i});
    }
    HP_SORT(&from->functions, hp_compare_starts);
    return NULL;
}

/* Marks the function at the address as described, and its aliases too. NULL if there is none. */
static const function *describe_function_at(const reader *from, uint64_t address) {
    const function *found = NULL;
    for (size_t i = HP_RANK(&from->functions, address);
         i > 0 && hp_contains(from->functions.items[i - 1].range, address); i--) {
        from->functions.items[i - 1].is_described = true;
        found = &from->functions.items[i - 1];
    }
    return found;
}

static hp_error *visit(Dwarf_Die *die, void *context) {
    const reader *from = context;
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
        return NULL;
    const char *name = hp_die_string(die, DW_AT_linkage_name);
    name = name ? name : hp_die_string(die, DW_AT_name);
    const function *last = NULL;
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        const function *host = describe_function_at(from, start + from->bias);
        if (tag == DW_TAG_inlined_subroutine && name && host && host != last)
            HP_PUSH(from->arena, &from->found->copies,
                    (hp_inlined){hp_format(from->arena, "%s", name), host->symbol});
        last = host;
    }
    return NULL;
}

static int compare_copies(const void *left, const void *right) {
    const hp_inlined *a = left;
    const hp_inlined *b = right;
    return a->host != b->host ? hp_compare(a->host, b->host) : strcmp(a->name, b->name);
}

static void drop_repeats(hp_inlining *inlining) {
    size_t kept = 0;
    HP_SORT(&inlining->copies, compare_copies);
    HP_EACH (copy, &inlining->copies)
        if (kept == 0 || compare_copies(copy, &inlining->copies.items[kept - 1]) != 0)
            inlining->copies.items[kept++] = *copy;
    inlining->copies.count = kept;
}

static bool has_code(const hp_object *object) {
    HP_EACH (section, &object->sections)
        if (section->role == HP_TEXT && section->size)
            return true;
    return false;
}

hp_error *hp_read_inlining(hp_arena *arena, const hp_object *object, hp_inlining *inlining) {
    HP_SCRATCH(scratch);
    *inlining = (hp_inlining){.is_complete = !has_code(object)};
    reader from = {.arena = arena, .found = inlining};
    Dwfl_Module *module = inlining->is_complete
                              ? NULL
                              : hp_open_object_dwarf(&scratch, object->file, object->file_size);
    Dwarf *dwarf = module ? dwfl_module_getdwarf(module, &from.bias) : NULL;
    if (!dwarf)
        return NULL;
    HP_TRY(find_functions(&scratch, module, object, &from));
    inlining->is_complete = from.functions.count > 0;
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    uint8_t kind = 0;
    while (dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0)
        if (kind == DW_UT_compile)
            HP_TRY(hp_walk_dies(&top, visit, &from, &inlining->is_complete));
    HP_EACH (one, &from.functions)
        inlining->is_complete = inlining->is_complete && one->is_described;
    drop_repeats(inlining);
    return hp_arena_check(arena);
}
