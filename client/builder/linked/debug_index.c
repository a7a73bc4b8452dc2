#include "client/builder/linked/debug_index.h"

#include "arch/compiled.h"
#include "client/builder/objects/rebuild.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 256
};

typedef HP_VECTOR(const hp_symbol *) symbol_list;

typedef struct {
    hp_arena *arena;
    hp_debug_index *index;
    hp_source_file *source; /* NULL in a unit that the link-time optimiser made */
    bool is_c;
    const symbol_list *unlocated; /* variables that only their names lead to */
} indexer;

static hp_error *unreadable(void) {
    return hp_refuse("its debug information is damaged: %s", dwarf_errmsg(-1));
}

static Dwarf_Die origin_of(Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    Dwarf_Die origin = *die;
    for (int depth = 0;
         depth < MAX_DEPTH &&
         dwarf_formref_die(dwarf_attr(&origin, DW_AT_abstract_origin, &attribute), &origin);
         depth++)
        continue;
    return origin;
}

hp_source_file *hp_source_of(const hp_debug_index *index, Dwarf_Die *die) {
    Dwarf_Die origin = origin_of(die);
    Dwarf_Die top;
    if (!dwarf_diecu(&origin, &top, NULL, NULL))
        return NULL;
    size_t rank = HP_RANK(&index->sources, dwarf_dieoffset(&top));
    hp_source_file *source = rank ? index->sources.items[rank - 1].source : NULL;
    return source && source->die.addr == top.addr ? source : NULL;
}

/* The link-time optimiser lists a static local away from its function. */
static const char *function_around(Dwarf_Die *variable) {
    Dwarf_Die origin = origin_of(variable);
    Dwarf_Die *scopes = NULL;
    const char *name = NULL;
    if (dwarf_hasattr_integrate(variable, DW_AT_external))
        return NULL;
    int count = dwarf_getscopes_die(&origin, &scopes);
    for (int i = 1; i < count && !name; i++)
        if (dwarf_tag(&scopes[i]) == DW_TAG_subprogram)
            name = hp_die_string(&scopes[i], DW_AT_name);
    free(scopes);
    return name;
}

static bool has_thread_offset(const Dwarf_Block *location, uint64_t *offset) {
    size_t size = location->data[0] == DW_OP_const8u ? 8 : 4;
    if ((location->data[0] != DW_OP_const8u && location->data[0] != DW_OP_const4u) ||
        location->length != size + 2)
        return false;
    *offset = hp_load(location->data + 1, size);
    return location->data[size + 1] == DW_OP_form_tls_address ||
           location->data[size + 1] == DW_OP_GNU_push_tls_address;
}

static bool may_be_from(const hp_symbol *symbol, const hp_source_file *source) {
    return !symbol->file || !*symbol->file || has_prefix(symbol->file, HP_MARK_PREFIX) ||
           strcmp(symbol->file, basename(source->unit.source)) == 0;
}

static hp_error *add_by_name(const indexer *with, hp_debug_entry entry) {
    HP_EACH (symbol, with->unlocated) {
        entry.address = (*symbol)->address;
        if (with->source && may_be_from(*symbol, with->source) &&
            hp_is_symbol_of((*symbol)->name, &entry.die, entry.function))
            HP_PUSH(with->arena, &with->index->thread_locals, entry);
    }
    return NULL;
}

static hp_error *add_variable(const indexer *with, Dwarf_Die *die, const char *function) {
    Dwarf_Attribute attribute;
    Dwarf_Block location;
    hp_debug_entry entry = {.die = *die, .source = with->source, .function = function};
    if (!dwarf_attr(die, DW_AT_location, &attribute))
        return add_by_name(with, entry);
    if (dwarf_formblock(&attribute, &location) != 0 || !location.length)
        return NULL;
    bool is_thread_local = has_thread_offset(&location, &entry.address);
    if (!is_thread_local && ((location.data[0] != DW_OP_addr && location.data[0] != DW_OP_addrx) ||
                             !hp_has_fixed_address(die, &entry.address)))
        return NULL;
    if (!with->source) {
        entry.source = hp_source_of(with->index, die);
        entry.function = function_around(die);
    }
    HP_PUSH(with->arena, is_thread_local ? &with->index->thread_locals : &with->index->variables,
            entry);
    return NULL;
}

/* The linker gives the code that it has dropped the address 0. */
static hp_error *add_code(const indexer *with, Dwarf_Die *die, const char *function,
                          hp_debug_entries *entries) {
    Dwarf_Addr base = 0;
    hp_debug_entry entry = {.die = *die, .source = with->source, .function = function};
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &entry.address, &entry.end)) > 0;) {
        entry.source = entry.source ? entry.source : hp_source_of(with->index, die);
        if (entry.address && entry.end > entry.address)
            HP_PUSH(with->arena, entries, entry);
    }
    return NULL;
}

static bool may_hold_definitions(const indexer *with, int tag) {
    return tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
           tag == DW_TAG_module ||
           (!with->is_c &&
            (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type));
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static hp_error *walk(const indexer *with, Dwarf_Die *parent, const char *function, int depth) {
    Dwarf_Die child;
    int status = depth < MAX_DEPTH ? dwarf_child(parent, &child) : -1;
    for (; status == 0; status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram;
        if (tag == DW_TAG_variable)
            HP_TRY(add_variable(with, &child, function));
        if (!may_hold_definitions(with, tag) || dwarf_hasattr(&child, DW_AT_declaration))
            continue;
        if (is_function)
            HP_TRY(add_code(with, &child, function, &with->index->functions));
        HP_TRY(walk(with, &child, is_function ? hp_die_string(&child, DW_AT_name) : function,
                    depth + 1));
    }
    return status < 0 ? unreadable() : NULL;
}

static hp_error *add_source(hp_arena *arena, Dwarf_Die *top, hp_debug_index *index) {
    const char *name = dwarf_diename(top);
    const char *directory = hp_die_string(top, DW_AT_comp_dir);
    const char *producer = hp_die_string(top, DW_AT_producer);
    hp_source_file *source = NULL;
    if (!name || strcmp(name, "<artificial>") == 0) {
        index->is_whole_program = true;
        return NULL;
    }
    if (directory && has_prefix(name, directory) && name[strlen(directory)] == '/')
        name += strlen(directory) + 1;
    HP_NEW(arena, source, 1);
    *source = (hp_source_file){
        .unit = {.source = name + (has_prefix(name, "./") ? 2 : 0),
                 .is_from_clang = producer && strstr(producer, "clang")},
        .directory = directory ? directory : "",
        .die = *top,
        .is_assembly = dwarf_srclang(top) == DW_LANG_Mips_Assembler,
    };
    HP_PUSH(arena, &index->sources, (hp_source_at){dwarf_dieoffset(top), source});
    return NULL;
}

static hp_error *list_units(hp_arena *arena, Dwarf *dwarf, hp_dies *units) {
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    uint8_t kind = 0;
    int status = 0;
    while ((status = dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL)) == 0) {
        if (kind == DW_UT_skeleton)
            return hp_refuse("its types are in .dwo files; build it without -gsplit-dwarf");
        if (kind == DW_UT_type)
            return hp_refuse("its types are in units of their own; build it without "
                             "-fdebug-types-section");
        if (kind == DW_UT_compile)
            HP_PUSH(arena, units, top);
    }
    return status < 0 ? unreadable() : NULL;
}

hp_error *hp_read_debug_index(hp_arena *arena, const hp_image *debug, const hp_symtab *symbols,
                              hp_debug_index *index) {
    hp_dies units = {0};
    symbol_list unlocated = {0};
    *index = (hp_debug_index){.dwarf = hp_image_dwarf(debug)};
    if (!index->dwarf)
        return unreadable();
    if (!hp_dwarf_locates_thread_locals())
        HP_EACH (symbol, &symbols->symbols)
            if (symbol->type == STT_TLS && symbol->size)
                HP_PUSH(arena, &unlocated, symbol);
    HP_TRY(list_units(arena, index->dwarf, &units));
    HP_EACH (top, &units)
        HP_TRY(add_source(arena, top, index));
    HP_EACH (top, &units) {
        int language = dwarf_srclang(top);
        indexer with = {arena, index, hp_source_of(index, top),
                        .is_c = language == DW_LANG_C89 || language == DW_LANG_C99 ||
                                language == DW_LANG_C11,
                        .unlocated = &unlocated};
        if (with.source)
            HP_TRY(add_code(&with, top, NULL, &index->files));
        if (!with.source || !with.source->is_assembly)
            HP_TRY(walk(&with, top, NULL, 0));
    }
    HP_SORT(&index->functions, hp_compare_starts);
    HP_SORT(&index->variables, hp_compare_starts);
    HP_SORT(&index->thread_locals, hp_compare_starts);
    HP_SORT(&index->files, hp_compare_starts);
    return NULL;
}

/* Of several at one address, such as the copies of an inline function, the first is the one that
 * the linker kept. */
const hp_debug_entry *hp_debug_entry_at(const hp_debug_entries *entries, uint64_t address) {
    size_t rank = HP_RANK(entries, address);
    const hp_debug_entry *entry = rank ? &entries->items[rank - 1] : NULL;
    if (entry && entry->address)
        entry = &entries->items[HP_RANK(entries, entry->address - 1)];
    return entry && (entry->address == address || address < entry->end) ? entry : NULL;
}
