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
    Dwarf_Die die;
} symbol_search;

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

static bool defines(Dwarf_Die *die, const hp_symbol *symbol) {
    uint64_t location = 0;
    if (hp_symbol_is_code(symbol))
        return dwarf_tag(die) == DW_TAG_subprogram && dwarf_haspc(die, symbol->address) > 0;
    return dwarf_tag(die) == DW_TAG_variable && fixed_location(die, &location) &&
           location == symbol->address && hp_die_string(die, DW_AT_name) &&
           strstr(symbol->name, hp_die_string(die, DW_AT_name));
}

static hp_error *match_definition(Dwarf_Die *die, void *context) {
    symbol_search *search = context;
    if (!search->is_found && defines(die, search->symbol))
        *search = (symbol_search){search->symbol, true, *die};
    return NULL;
}

static bool find_definition(Dwarf_Die *unit, const hp_symbol *symbol, Dwarf_Die *definition) {
    symbol_search search = {.symbol = symbol};
    bool complete = true;
    if (!hp_symbol_is_code(symbol) || dwarf_haspc(unit, symbol->address) > 0)
        hp_ignore(hp_walk_dies(unit, match_definition, &search, &complete));
    *definition = search.die;
    return search.is_found;
}

/* gcc calls the units of link-time optimisation "<artificial>". Each of their definitions has its
 * origin in the unit of a source file. */
static bool find_source_unit(Dwarf_Die *artificial, const hp_symbol *symbol, Dwarf_Die *source) {
    const int most_origins = 8;
    Dwarf_Attribute origin;
    Dwarf_Die die;
    if (!find_definition(artificial, symbol, &die))
        return false;
    for (int i = 0; i < most_origins && dwarf_attr(&die, DW_AT_abstract_origin, &origin); i++)
        if (!dwarf_formref_die(&origin, &die))
            return false;
    return dwarf_diecu(&die, source, NULL, NULL) != NULL;
}

const char *hp_source_file(const hp_symbol *symbol) {
    const char *file = symbol->file;
    return file && *file != '<' && !strstr(file, ".ltrans") && strcmp(file, "ld-temp.o") != 0
               ? file
               : NULL;
}

/* The unit of the symbol's source file, if `top` defines the symbol. */
static bool source_of(Dwarf_Die *top, const hp_symbol *symbol, Dwarf_Die *source) {
    const char *name = hp_die_string(top, DW_AT_name);
    const char *file = hp_source_file(symbol);
    Dwarf_Die definition;
    *source = *top;
    if (name && *name == '<')
        return find_source_unit(top, symbol, source);
    if (!name || (file && strcmp(basename(name), file) != 0))
        return false;
    return hp_symbol_is_code(symbol) ? dwarf_haspc(top, symbol->address) > 0
                                     : find_definition(top, symbol, &definition);
}

hp_error *hp_source_paths(const hp_image *debug, const hp_symbol *symbol, hp_strings *paths) {
    Dwarf *dwarf = debug->has_dwarf ? hp_image_dwarf(debug) : NULL;
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    Dwarf_Die source;
    uint8_t kind = 0;
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0) {
        const char *name = kind == DW_UT_compile && source_of(&top, symbol, &source)
                               ? hp_die_string(&source, DW_AT_name)
                               : NULL;
        if (!name || *name == '<')
            continue;
        const char *folder = hp_die_string(&source, DW_AT_comp_dir);
        if (folder && *folder && *name != '/')
            name = hp_format(debug->arena, "%s/%s", folder, name);
        HP_PUSH(debug->arena, paths, hp_normal_path(debug->arena, name));
    }
    return NULL;
}
