/* Cuts a unit into atoms, and finds the atom that each relocation means. */
#include "arch/compiled.h"
#include "client/builder/objects/unit.h"

#include <string.h>

static bool is_loaded(const hp_unit_section *section) {
    return section->header.sh_flags & SHF_ALLOC && section->header.sh_type != SHT_NOTE;
}

static bool is_name(const hp_unit_symbol *symbol) {
    return symbol->section && symbol->type != STT_SECTION && *symbol->name &&
           !has_prefix(symbol->name, ".L") && !hp_is_mapping_symbol(symbol->name);
}

/* Adds a cut before each string or constant of a mergeable section, and each CIE or FDE. */
static hp_error *find_items(hp_arena *arena, const hp_unit_section *section, hp_addresses *cuts) {
    uint64_t size = section->header.sh_size;
    uint64_t width = section->header.sh_entsize;
    if (strcmp(section->name, ".eh_frame") == 0) {
        for (uint64_t at = 0; at + 8 <= size; at += 4 + hp_load(section->bytes + at, 4))
            HP_PUSH(arena, cuts, at);
    } else if (section->header.sh_flags & SHF_MERGE && width) {
        bool holds_strings = section->header.sh_flags & SHF_STRINGS && width <= sizeof(uint64_t);
        for (uint64_t at = width; at < size; at += width)
            if (!holds_strings || hp_load(section->bytes + at - width, width) == 0)
                HP_PUSH(arena, cuts, at);
    }
    return NULL;
}

static hp_atom *atom_at(const hp_unit_section *section, int64_t offset) {
    size_t rank = HP_RANK(&section->atoms, offset < 0 ? 0 : (uint64_t)offset);
    return rank ? &section->atoms.items[rank - 1] : NULL;
}

static size_t edges_before(const hp_unit_section *section, uint64_t offset) {
    return offset ? HP_RANK(&section->edges, offset - 1) : 0;
}

static hp_error *cut_section(hp_arena *arena, hp_unit *unit, hp_unit_section *section,
                             hp_addresses *cuts) {
    hp_atom atom = {.unit = unit, .section = section, .name = ""};
    /* Functions in one section call each other without relocations, so they form one atom. */
    if (section->header.sh_flags & SHF_EXECINSTR) {
        atom.kind = HP_ATOM_CODE;
        cuts->count = 0;
    } else if (strcmp(section->name, ".eh_frame") == 0) {
        atom.kind = HP_ATOM_FRAME;
    }
    HP_TRY(find_items(arena, section, cuts));
    HP_PUSH(arena, cuts, section->header.sh_size);
    HP_SORT(cuts, hp_compare_starts);
    HP_EACH (cut, cuts) {
        if (*cut > section->header.sh_size || (*cut == atom.range.end && section->header.sh_size))
            continue;
        atom.range = (hp_range){atom.range.end, *cut};
        size_t first = edges_before(section, atom.range.start);
        atom.edges.count = edges_before(section, *cut) - first;
        atom.edges.items = atom.edges.count ? section->edges.items + first : NULL;
        HP_PUSH(arena, &section->atoms, atom);
    }
    HP_EACH (one, &section->atoms)
        HP_PUSH(arena, &unit->atoms, one);
    return NULL;
}

static hp_error *cut_sections(hp_arena *arena, hp_unit *unit) {
    hp_addresses *cuts = NULL;
    HP_NEW(arena, cuts, unit->sections.count);
    HP_EACH (symbol, &unit->symbols)
        if (symbol->section && (symbol->size || has_prefix(symbol->name, ".LC")))
            HP_PUSH(arena, &cuts[symbol->section], symbol->value);
    for (size_t i = 0; i < unit->sections.count; i++)
        if (is_loaded(&unit->sections.items[i]))
            HP_TRY(cut_section(arena, unit, &unit->sections.items[i], &cuts[i]));
    return NULL;
}

static hp_error *name_atoms(hp_arena *arena, hp_unit *unit, int binding) {
    HP_EACH (symbol, &unit->symbols) {
        if (symbol->is_global != (binding == STB_GLOBAL))
            continue;
        hp_atom *atom = atom_at(&unit->sections.items[symbol->section], (int64_t)symbol->value);
        symbol->atom = atom;
        if (!atom || !is_name(symbol) || symbol->type == STT_GNU_IFUNC)
            continue;
        HP_PUSH(arena, &atom->symbols, symbol);
        atom->name = atom->symbols.items[0]->name;
    }
    return NULL;
}

static bool is_entry(const hp_atom *code, int64_t offset) {
    HP_EACH (symbol, &code->symbols)
        if ((*symbol)->type == STT_FUNC && (int64_t)(*symbol)->value == offset)
            return true;
    return false;
}

/* `cursor` is the last instruction that was decoded in `from`, so that each is decoded once. */
static int64_t bias_of(hp_decoder *decoder, const hp_atom *from, const hp_edge *edge,
                       hp_instruction *cursor) {
    while (hp_next_address(cursor) <= edge->offset) {
        uint64_t at = hp_next_address(cursor);
        if (!hp_decode(decoder, from->section->bytes + at, from->range.end - at, at, cursor))
            return hp_field_bias(NULL, edge->offset);
    }
    return hp_field_bias(cursor, edge->offset);
}

static void resolve_edge(hp_decoder *decoder, hp_atom *from, hp_edge *edge,
                         hp_instruction *cursor) {
    const hp_relocation_type *type = hp_relocation_lookup(edge->type);
    const hp_unit_section *section = &from->unit->sections.items[edge->symbol->section];
    bool is_relative = type && type->origin == HP_FROM_PLACE;
    bool is_operand = is_relative && from->kind == HP_ATOM_CODE;
    int64_t offset = (int64_t)edge->symbol->value + edge->addend;
    edge->is_call = is_operand && hp_field_is_destination(from->section->bytes, edge->offset);
    edge->atom = edge->symbol->atom;
    if (!edge->atom)
        return;
    if (edge->symbol->type == STT_SECTION && section->atoms.count > 1)
        edge->atom =
            atom_at(section, offset + (is_operand ? bias_of(decoder, from, edge, cursor) : 0));
    edge->within = offset - (int64_t)edge->atom->range.start;
    if (edge->atom->kind != HP_ATOM_CODE || edge->is_call || from->kind == HP_ATOM_FRAME)
        return;
    if (is_operand)
        offset += hp_field_bias(NULL, edge->offset);
    edge->is_pointer =
        is_relative && !is_operand ? edge->symbol->is_global : is_entry(edge->atom, offset);
    edge->is_label = !edge->is_pointer && edge->symbol->type != STT_GNU_IFUNC;
    edge->atom->is_constructor |= from->section->header.sh_type == SHT_INIT_ARRAY;
    edge->atom->is_destructor |= from->section->header.sh_type == SHT_FINI_ARRAY;
}

bool hp_is_table_of_labels(const hp_atom *atom) {
    size_t labels = 0;
    HP_EACH (edge, &atom->edges)
        labels += edge->is_label;
    return labels && atom->kind == HP_ATOM_DATA && !hp_atom_is_global(atom) &&
           (!hp_atom_is_writable(atom) || labels * sizeof(uint64_t) == hp_size(atom->range));
}

bool hp_is_compilers_constant(const char *name) {
    static const char *const constants[] = {"CSWTCH.",   "reltable.",     "C.",
                                            "__func__.", "__FUNCTION__.", "__PRETTY_FUNCTION__."};
    for (size_t i = 0; i < HP_COUNT(constants); i++)
        if (has_prefix(name, constants[i]))
            return true;
    return false;
}

static bool is_compilers_own(const hp_atom *atom) {
    if (!*atom->name || atom->kind == HP_ATOM_FRAME || has_prefix(atom->name, "GCC_except_table"))
        return true;
    if (hp_atom_is_global(atom))
        return false;
    if (!hp_atom_is_writable(atom) && hp_is_compilers_constant(atom->name))
        return true;
    return atom->kind == HP_ATOM_CODE && strstr(atom->name, ".cold");
}

static hp_error *attach_frame(hp_arena *arena, hp_atom *frame) {
    uint64_t field = frame->range.start + 4;
    uint64_t distance = hp_size(frame->range) < 8 ? 0 : hp_load(frame->section->bytes + field, 4);
    if (!distance || !frame->edges.count || !frame->edges.items[0].atom)
        return NULL;
    HP_PUSH(arena, &frame->frames, atom_at(frame->section, (int64_t)(field - distance)));
    HP_PUSH(arena, &frame->edges.items[0].atom->frames, frame);
    return NULL;
}

typedef struct {
    uint64_t value;
    hp_unit_symbol *symbol;
} function_entry;

typedef HP_VECTOR(function_entry) function_entries;

/* The assembler resolves a function's reference to its own address. In the patch that must be the
 * old entry, which stored pointers hold, so the reference gets a relocation like any other. */
static hp_error *relocate_own_addresses(hp_arena *arena, hp_decoder *decoder,
                                        hp_unit_section *section, const function_entries *entries) {
    uint64_t size = section->header.sh_size;
    hp_edges found = {0};
    hp_instruction one;
    for (uint64_t at = 0; at < size; at += one.size) {
        hp_detour relocation;
        if (!hp_decode(decoder, section->bytes + at, size - at, at, &one)) {
            one.size = 1;
            continue;
        }
        size_t rank = HP_RANK(entries, one.target);
        if (rank && entries->items[rank - 1].value == one.target &&
            hp_relocation_for_operand(&one, &relocation) &&
            edges_before(section, at) == edges_before(section, at + one.size))
            HP_PUSH(arena, &found,
                    (hp_edge){relocation.offset, relocation.type, entries->items[rank - 1].symbol,
                              .addend = relocation.addend});
    }
    HP_EACH (edge, &found)
        HP_PUSH(arena, &section->edges, *edge);
    HP_SORT(&section->edges, hp_compare_starts);
    return NULL;
}

static hp_error *add_missing_edges(hp_arena *arena, hp_decoder *decoder, hp_unit *unit) {
    HP_SCRATCH(scratch);
    function_entries *entries = NULL;
    HP_NEW(&scratch, entries, unit->sections.count);
    HP_EACH (symbol, &unit->symbols)
        if (symbol->type == STT_FUNC && symbol->section)
            HP_PUSH(&scratch, &entries[symbol->section], (function_entry){symbol->value, symbol});
    for (size_t i = 0; i < unit->sections.count; i++) {
        HP_SORT(&entries[i], hp_compare_starts);
        if (entries[i].count && unit->sections.items[i].bytes)
            HP_TRY(relocate_own_addresses(arena, decoder, &unit->sections.items[i], &entries[i]));
    }
    return NULL;
}

hp_error *hp_unit_cut(hp_arena *arena, hp_decoder *decoder, hp_unit *unit) {
    HP_TRY(add_missing_edges(arena, decoder, unit));
    HP_TRY(cut_sections(arena, unit));
    HP_TRY(name_atoms(arena, unit, STB_GLOBAL));
    HP_TRY(name_atoms(arena, unit, STB_LOCAL));
    HP_EACH (atom, &unit->atoms) {
        hp_instruction cursor = {.address = (*atom)->range.start};
        HP_EACH (edge, &(*atom)->edges)
            resolve_edge(decoder, *atom, edge, &cursor);
        (*atom)->is_part = is_compilers_own(*atom) || hp_is_table_of_labels(*atom);
        if ((*atom)->kind == HP_ATOM_FRAME)
            HP_TRY(attach_frame(arena, *atom));
    }
    HP_EACH (function, &unit->declarations.functions)
        if (!function->is_inlined && function->section < unit->sections.count)
            unit->sections.items[function->section].function = function;
    HP_EACH (local, &unit->declarations.static_locals) {
        hp_atom *atom = local->section < unit->sections.count
                            ? atom_at(&unit->sections.items[local->section], (int64_t)local->offset)
                            : NULL;
        if (atom && !atom->static_local)
            atom->static_local = local;
    }
    return NULL;
}
