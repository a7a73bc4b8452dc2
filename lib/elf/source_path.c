#include "elf/source_path.h"

#include "elf/die.h"

#include <string.h>

const char *hp_normal_path(hp_arena *arena, const char *path) {
    char *normal = hp_allocate(arena, strlen(path) + 2, 1);
    size_t end = 0;
    if (!normal)
        return path;
    /* Each part is stored with a slash before it. */
    for (const char *part = path; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", length) == 0) {
            while (end && normal[--end] != '/') {
            }
        } else if (length > 1 || *part != '.') {
            normal[end++] = '/';
            memcpy(normal + end, part, length);
            end += length;
        }
    }
    normal[end] = 0;
    return end && *path != '/' ? normal + 1 : normal;
}

bool hp_path_matches(const char *path, const char *typed) {
    HP_SCRATCH(scratch);
    const char *ending = hp_normal_path(&scratch, typed);
    size_t length = strlen(path);
    if (strlen(ending) > length)
        return false;
    const char *tail = path + length - strlen(ending);
    return strcmp(tail, ending) == 0 && (tail == path || (*ending != '/' && tail[-1] == '/'));
}

typedef struct {
    const hp_symbol *symbol;
    bool is_found;
} variable_search;

/* The address of a static variable, or the offset of a thread-local one. */
static bool fixed_location(Dwarf_Die *variable, uint64_t *value) {
    Dwarf_Attribute location;
    Dwarf_Attribute indexed;
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    if (!dwarf_attr(variable, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &operations, &count) != 0 || count == 0)
        return false;
    *value = operations[0].number;
    if (count == 2)
        return operations[1].atom == DW_OP_form_tls_address ||
               operations[1].atom == DW_OP_GNU_push_tls_address;
    if (count == 1 && operations[0].atom == DW_OP_addrx)
        return dwarf_getlocation_attr(&location, operations, &indexed) == 0 &&
               dwarf_formaddr(&indexed, value) == 0;
    return count == 1 && operations[0].atom == DW_OP_addr;
}

static hp_error *match_variable(Dwarf_Die *die, void *context) {
    variable_search *search = context;
    uint64_t location = 0;
    if (dwarf_tag(die) == DW_TAG_variable && fixed_location(die, &location) &&
        location == search->symbol->address && hp_die_string(die, DW_AT_name) &&
        strstr(search->symbol->name, hp_die_string(die, DW_AT_name)))
        search->is_found = true;
    return NULL;
}

static bool unit_holds(Dwarf_Die *unit, const hp_symbol *symbol) {
    variable_search search = {symbol, false};
    bool complete = true;
    if (hp_symbol_is_code(symbol))
        return dwarf_haspc(unit, symbol->address) > 0;
    hp_ignore(hp_walk_dies(unit, match_variable, &search, &complete));
    return search.is_found;
}

hp_error *hp_source_paths(const hp_image *debug, const hp_symbol *symbol, hp_strings *paths) {
    Dwarf *dwarf = debug->has_dwarf ? hp_image_dwarf(debug) : NULL;
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    uint8_t kind = 0;
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0) {
        const char *name = kind == DW_UT_compile ? hp_die_string(&top, DW_AT_name) : NULL;
        /* gcc calls the units of link-time optimisation "<artificial>". */
        if (!name || *name == '<' || (symbol->file && strcmp(basename(name), symbol->file) != 0) ||
            !unit_holds(&top, symbol))
            continue;
        const char *folder = hp_die_string(&top, DW_AT_comp_dir);
        if (folder && *folder && *name != '/')
            name = hp_format(debug->arena, "%s/%s", folder, name);
        HP_PUSH(debug->arena, paths, hp_normal_path(debug->arena, name));
    }
    return NULL;
}
