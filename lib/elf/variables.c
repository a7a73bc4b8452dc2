#include "elf/variables.h"

#include "elf/die.h"
#include "elf/type_reader.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    MAX_STEPS = 1 << 20 /* nested unions could otherwise take exponential time */
};

typedef struct {
    uint64_t address;
    Dwarf_Die die;
    bool is_encoded;
} defined;

typedef struct {
    const char *name;
    Dwarf_Die die;
} declared;

struct hp_variables {
    hp_arena *arena;
    HP_VECTOR(defined) definitions;   /* sorted by address */
    HP_VECTOR(declared) declarations; /* sorted by name */
};

/* Go's linker stores a location as a plain block, which libdw does not decode from DWARF 4 on. */
static bool is_plain_address(Dwarf_Attribute *location, uint64_t *address) {
    Dwarf_Block block;
    if (dwarf_formblock(location, &block) != 0 || block.length != 1 + sizeof *address ||
        block.data[0] != DW_OP_addr)
        return false;
    memcpy(address, block.data + 1, sizeof *address);
    return true;
}

static bool has_static_address(Dwarf_Die *variable, uint64_t *address, bool *is_encoded) {
    Dwarf_Attribute location;
    Dwarf_Attribute indexed;
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (!dwarf_attr(variable, DW_AT_location, &location))
        return false;
    if (dwarf_getlocation(&location, &steps, &count) != 0)
        return is_plain_address(&location, address) && *address != 0;
    /* For a static that only ever has two values, clang stores one bit. */
    *is_encoded = count > 2 && steps[1].atom == DW_OP_deref_size;
    if (count == 0 || (count > 2 && !*is_encoded) ||
        (count == 2 && steps[1].atom != DW_OP_plus_uconst))
        return false;
    Dwarf_Addr base = steps[0].number;
    if (steps[0].atom != DW_OP_addr &&
        (steps[0].atom != DW_OP_addrx || dwarf_getlocation_attr(&location, steps, &indexed) != 0 ||
         dwarf_formaddr(&indexed, &base) != 0))
        return false;
    *address = base + (count == 2 ? steps[1].number : 0);
    return base != 0; /* the linker has discarded it */
}

static hp_error *add_variable(Dwarf_Die *die, void *context) {
    hp_variables *all = context;
    uint64_t address = 0;
    bool is_encoded = false;
    if (dwarf_tag(die) != DW_TAG_variable)
        return NULL;
    if (has_static_address(die, &address, &is_encoded)) {
        HP_PUSH(all->arena, &all->definitions, (defined){address, *die, is_encoded});
    } else if (dwarf_hasattr(die, DW_AT_declaration)) {
        const char *name = hp_die_string(die, DW_AT_linkage_name);
        name = name ? name : hp_die_string(die, DW_AT_name);
        if (name)
            HP_PUSH(all->arena, &all->declarations, (declared){name, *die});
    }
    return NULL;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const declared *)a)->name, ((const declared *)b)->name);
}

static hp_error *read_variables(hp_arena *arena, Dwarf *dwarf, hp_variables **variables) {
    hp_variables *all = NULL;
    HP_NEW(arena, all, 1);
    all->arena = arena;
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    uint8_t kind = 0;
    bool complete = true; /* a variable that cannot be read is one of unknown type */
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0)
        if (kind == DW_UT_compile || kind == DW_UT_partial)
            HP_TRY(hp_walk_dies(&top, add_variable, all, &complete));
    HP_SORT(&all->definitions, hp_compare_starts);
    HP_SORT(&all->declarations, compare_names);
    *variables = all;
    return NULL;
}

hp_error *hp_variables_read(const hp_image *debug, hp_variables **variables) {
    return read_variables(debug->arena, hp_image_dwarf(debug), variables);
}

static hp_domain domain_of(Dwarf_Word encoding) {
    if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
        return HP_SIGNED;
    if (encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char)
        return HP_UNSIGNED;
    return encoding == DW_ATE_boolean ? HP_BOOLEAN : HP_ANY_BITS;
}

static hp_scalar base_scalar(Dwarf_Die *type, uint64_t offset) {
    const char *name = dwarf_diename(type);
    Dwarf_Word encoding = hp_die_number(type, DW_AT_encoding);
    hp_scalar scalar = {HP_SCALAR_INTEGER, name ? name : "integer", hp_die_size(type), offset,
                        domain_of(encoding)};
    if (encoding == DW_ATE_complex_float && scalar.size > 1) {
        scalar.size /= 2;
        scalar.offset %= scalar.size;
    }
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float) {
        /* _Float128 can have the size of a long double, and another format. */
        bool is_standard = scalar.size == sizeof(float) || scalar.size == sizeof(double) ||
                           (scalar.size == sizeof(long double) && strstr(scalar.name, "double"));
        scalar.kind = is_standard ? HP_SCALAR_FLOAT : HP_SCALAR_OTHER_FLOAT;
    } else if (encoding == DW_ATE_decimal_float) {
        scalar.kind = HP_SCALAR_OTHER_FLOAT;
    }
    return scalar;
}

/* What is known of an address that two members of a union share. */
static hp_scalar overlay(hp_scalar a, hp_scalar b) {
    if (a.kind == b.kind && a.size == b.size && a.offset == b.offset) {
        a.domain = a.domain == b.domain ? a.domain : HP_ANY_BITS;
        return a;
    }
    bool are_integers = (a.kind == HP_SCALAR_INTEGER || a.kind == HP_SCALAR_BITS) &&
                        (b.kind == HP_SCALAR_INTEGER || b.kind == HP_SCALAR_BITS);
    return (hp_scalar){.kind = are_integers ? HP_SCALAR_BITS : HP_SCALAR_AMBIGUOUS};
}

static bool is_data_member(Dwarf_Die *die) {
    int tag = dwarf_tag(die);
    return (tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
           !dwarf_hasattr(die, DW_AT_declaration) && !dwarf_hasattr(die, DW_AT_bit_size) &&
           !hp_die_number(die, DW_AT_virtuality);
}

static bool find_scalar(Dwarf_Die *holder, uint64_t offset, int depth, size_t *steps,
                        hp_scalar *scalar);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool find_in_members(Dwarf_Die *record, uint64_t offset, int depth, size_t *steps,
                            hp_scalar *scalar) {
    bool is_found = false;
    Dwarf_Die member;
    for (int status = dwarf_child(record, &member); status == 0 && ++*steps < MAX_STEPS;
         status = dwarf_siblingof(&member, &member)) {
        hp_scalar inner;
        if (!is_data_member(&member) || hp_die_member_offset(&member) > offset ||
            !find_scalar(&member, offset - hp_die_member_offset(&member), depth + 1, steps, &inner))
            continue;
        *scalar = is_found ? overlay(*scalar, inner) : inner;
        is_found = true;
    }
    return is_found;
}

/* Looks `offset` bytes into the type of a variable, member or array. False if nothing is there. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool find_scalar(Dwarf_Die *holder, uint64_t offset, int depth, size_t *steps,
                        hp_scalar *scalar) {
    Dwarf_Die type;
    Dwarf_Die element;
    if (depth == MAX_DEPTH || !hp_die_type(holder, &type))
        return false;
    int tag = dwarf_tag(&type);
    uint64_t size = hp_die_size(&type);
    if (tag == DW_TAG_array_type) {
        uint64_t stride = hp_die_type(&type, &element) ? hp_die_size(&element) : 0;
        return stride && (offset < size || !size) &&
               find_scalar(&type, offset % stride, depth + 1, steps, scalar);
    }
    if (offset >= size)
        return false;
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
        return find_in_members(&type, offset, depth, steps, scalar);
    if (hp_die_is_reversed(&type))
        *scalar = (hp_scalar){.kind = HP_SCALAR_REVERSED};
    else if (tag == DW_TAG_base_type)
        *scalar = base_scalar(&type, offset);
    else
        *scalar =
            (hp_scalar){HP_SCALAR_INTEGER, tag == DW_TAG_enumeration_type ? "enum" : "pointer",
                        size, offset, tag == DW_TAG_enumeration_type ? HP_ANY_BITS : HP_ADDRESS};
    return true;
}

static hp_scalar scalar_in(Dwarf_Die variable, uint64_t offset) {
    hp_scalar scalar = {0};
    Dwarf_Die type;
    size_t steps = 0;
    bool is_found = find_scalar(&variable, offset, 0, &steps, &scalar);
    if (steps >= MAX_STEPS)
        return (hp_scalar){0};
    if (!is_found && hp_die_type(&variable, &type) && offset < hp_die_size(&type))
        return (hp_scalar){.kind = HP_SCALAR_BITS};
    return scalar;
}

/* Gives the variable that may hold the address. */
static bool find_variable(const hp_variables *variables, uint64_t address, const hp_symbol *symbol,
                          defined *found) {
    size_t rank = HP_RANK(&variables->definitions, address);
    const defined *nearest = rank ? &variables->definitions.items[rank - 1] : NULL;
    /* An earlier variable of unknown size must not claim this symbol's bytes. */
    if (nearest && (!symbol || nearest->address >= symbol->address)) {
        *found = *nearest;
        return !nearest->is_encoded || address == nearest->address;
    }
    if (!symbol || symbol->is_local || !variables->declarations.count)
        return false;
    const declared *named =
        bsearch(&(declared){.name = symbol->name}, variables->declarations.items,
                variables->declarations.count, sizeof *named, compare_names);
    if (named)
        *found = (defined){symbol->address, named->die, false};
    return named;
}

hp_scalar hp_scalar_at(const hp_variables *variables, uint64_t address, const hp_symbol *symbol) {
    defined found;
    if (!find_variable(variables, address, symbol, &found))
        return (hp_scalar){0};
    return found.is_encoded ? (hp_scalar){.kind = HP_SCALAR_ENCODED}
                            : scalar_in(found.die, address - found.address);
}

static hp_error *read_type(hp_arena *arena, defined *variable, size_t limit, hp_type *type) {
    if (!variable->is_encoded)
        return hp_read_type(arena, &variable->die, limit, type);
    HP_PUSH(
        arena, type,
        (hp_type_part){HP_TYPE_ENCODED, .size = 1, .name = "", .type_name = "one bit", .end = 1});
    return NULL;
}

hp_error *hp_type_at(const hp_variables *variables, uint64_t address, const hp_symbol *symbol,
                     hp_type *type, uint64_t *start) {
    defined found;
    if (!find_variable(variables, address, symbol, &found))
        return NULL;
    *start = found.address;
    return read_type(variables->arena, &found, HP_MAX_TYPE_PARTS, type);
}

bool hp_is_object_variable(const hp_object *object, const hp_object_symbol *symbol) {
    hp_section_role role = object->sections.items[symbol->section].role;
    return symbol->type == STT_OBJECT && symbol->section && symbol->size && !symbol->bound_to &&
           *symbol->name && *symbol->name != '.' && (role == HP_DATA || role == HP_CONSTANTS);
}

hp_error *hp_read_object_types(hp_arena *arena, const hp_object *object, const char ***types) {
    HP_SCRATCH(scratch);
    size_t room = 4 * (size_t)HP_MAX_TYPE_PARTS; /* they are all kept in the target */
    bool has_variables = false;
    HP_NEW(arena, *types, object->symbols.count + 1);
    HP_EACH (symbol, &object->symbols)
        has_variables = has_variables || hp_is_object_variable(object, symbol);
    Dwfl_Module *module =
        has_variables ? hp_open_object_dwarf(&scratch, object->file, object->file_size) : NULL;
    Dwarf_Addr bias = 0;
    Dwarf *dwarf = module ? dwfl_module_getdwarf(module, &bias) : NULL;
    hp_variables *variables = NULL;
    HP_TRY(read_variables(&scratch, dwarf, &variables));
    for (size_t i = 0; dwarf && i < object->symbols.count; i++) {
        GElf_Sym raw;
        GElf_Addr address = 0;
        defined found;
        hp_type type = {0};
        if (!hp_is_object_variable(object, &object->symbols.items[i]) ||
            !dwfl_module_getsym_info(module, (int)i, &raw, &address, NULL, NULL, NULL) ||
            !find_variable(variables, address - bias, NULL, &found) ||
            found.address != address - bias)
            continue;
        HP_TRY(read_type(&scratch, &found, hp_min(room, HP_MAX_TYPE_PARTS), &type));
        room -= hp_min(room, type.count);
        (*types)[i] = type.count ? hp_type_to_text(arena, &type) : NULL;
    }
    return hp_arena_check(arena);
}

static hp_scalar scalar_of(const hp_type_part *part, uint64_t offset) {
    hp_scalar scalar = {HP_SCALAR_INTEGER, part->type_name, part->size, offset, HP_ANY_BITS};
    if (part->bit_count)
        return (hp_scalar){.kind = HP_SCALAR_BITS};
    switch (part->kind) {
    case HP_TYPE_SIGNED:
        scalar.domain = HP_SIGNED;
        return scalar;
    case HP_TYPE_UNSIGNED:
        scalar.domain = HP_UNSIGNED;
        return scalar;
    case HP_TYPE_BOOLEAN:
        scalar.domain = HP_BOOLEAN;
        return scalar;
    case HP_TYPE_POINTER:
    case HP_TYPE_STRING:
        scalar.domain = HP_ADDRESS;
        return scalar;
    case HP_TYPE_ENUM:
        return scalar;
    case HP_TYPE_FLOAT:
    case HP_TYPE_OTHER_FLOAT:
        scalar.kind = part->kind == HP_TYPE_FLOAT ? HP_SCALAR_FLOAT : HP_SCALAR_OTHER_FLOAT;
        return scalar;
    case HP_TYPE_REVERSED:
        return (hp_scalar){.kind = HP_SCALAR_REVERSED};
    case HP_TYPE_ENCODED:
        return (hp_scalar){.kind = HP_SCALAR_ENCODED};
    default:
        return (hp_scalar){0};
    }
}

hp_error *hp_scalar_in_type(hp_arena *arena, const hp_type *type, uint64_t offset,
                            hp_scalar *scalar) {
    hp_members members = {0};
    HP_TRY(hp_list_type_members(arena, type, &offset, &members));
    *scalar = (hp_scalar){.kind = type->count ? HP_SCALAR_BITS : HP_SCALAR_UNKNOWN};
    HP_EACH (member, &members) {
        hp_scalar own = scalar_of(member->part, offset - member->offset);
        *scalar = member == members.items ? own : overlay(*scalar, own);
    }
    return NULL;
}
